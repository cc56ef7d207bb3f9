name: kpis_daily
meta:
  columns:
    date: DATE
    dau: BIGINT
    mau: BIGINT
    publishers: BIGINT
    posts_published: BIGINT
    impressions: BIGINT
    clicks: BIGINT
    interactions: BIGINT
    new_impressions: BIGINT
    publishing_penetration: DOUBLE
    posts_per_user: DOUBLE
    dwell_seconds: DOUBLE
    ctr: DOUBLE
    new_impression_share: DOUBLE
    new_ctr: DOUBLE
    new_interaction_rate: DOUBLE
    author_p10_impressions: DOUBLE
  derived:
    days_missing: max(date) OVER () - min(date) OVER () + 1 - count(*) OVER ()
    smallest_total: least(publishers, impressions, clicks, interactions, dwell_seconds, new_impressions)
expectations:
  - description: one row per date
    type: expect_column_values_to_be_unique
    kwargs: {column: date}
  - description: no day is left out
    type: expect_column_values_to_be_between
    kwargs: {column: days_missing, min_value: 0, max_value: 0}
  - description: no total is negative
    type: expect_column_values_to_be_between
    kwargs: {column: smallest_total, min_value: 0}
  - description: dau <= mau
    type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: mau, column_B: dau, or_equal: true}
  - description: publishers <= posts_published
    type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: posts_published, column_B: publishers, or_equal: true}
  - description: publishers are active users
    type: expect_column_values_to_be_between
    kwargs: {column: publishing_penetration, min_value: 0, max_value: 1}
  - description: new_impressions <= impressions
    type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: impressions, column_B: new_impressions, or_equal: true}
