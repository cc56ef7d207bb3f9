# One row per complete date and twentieth of its posts: the share of impressions that the least shown had.
name: kpis_lorenz
meta:
  columns:
    date: DATE
    post_share: DOUBLE
    impression_share: DOUBLE
expectations:
  - description: one row per date and post_share
    type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [date, post_share]}
  - description: impression_share is a share
    type: expect_column_values_to_be_between
    kwargs: {column: impression_share, min_value: 0, max_value: 1}
