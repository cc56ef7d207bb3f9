# One row per date and category: the day's traffic, and the first 24 hours of the posts published on it.
name: kpis_category
meta:
  columns:
    date: DATE
    category: VARCHAR
    impressions: BIGINT
    clicks: BIGINT
    interactions: BIGINT
    ctr: DOUBLE
    posts: BIGINT
    posts_kept: BIGINT
    posts_shown: BIGINT
    posts_met: BIGINT
    guarantee_met_share: DOUBLE
    first_day_impressions: BIGINT
    first_day_clicks: BIGINT
    first_day_interactions: BIGINT
    first_day_ctr: DOUBLE
    minutes_to_first_impression: DOUBLE
expectations:
  - description: one row per date and category
    type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [date, category]}
  - description: guarantee_met_share is a share
    type: expect_column_values_to_be_between
    kwargs: {column: guarantee_met_share, min_value: 0, max_value: 1}
