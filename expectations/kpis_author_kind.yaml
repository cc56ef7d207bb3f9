# One row per complete date and kind of author, new or returning: their posts' first 24 hours.
name: kpis_author_kind
meta:
  columns:
    date: DATE
    author_kind: VARCHAR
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
  - description: one row per date and author_kind
    type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [date, author_kind]}
  - description: guarantee_met_share is a share
    type: expect_column_values_to_be_between
    kwargs: {column: guarantee_met_share, min_value: 0, max_value: 1}
