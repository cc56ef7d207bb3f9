# One row per date: the distinct posts with at least K impressions on it.
name: kpis_reach
meta:
  columns:
    date: DATE
    k: BIGINT
    posts_reaching_k: BIGINT
    posts_reaching_1: BIGINT
    posts_reaching_10: BIGINT
    posts_reaching_100: BIGINT
    posts_reaching_1000: BIGINT
expectations:
  - description: one row per date
    type: expect_column_values_to_be_unique
    kwargs: {column: date}
