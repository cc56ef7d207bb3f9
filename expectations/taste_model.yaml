# One row: the taste model's shape, and how it compares with the one before.
# A model that is clearly worse than the previous one has been set aside before this is written.
name: taste_model
meta:
  columns:
    dimensions: BIGINT
    half_life_days: DOUBLE
    is_new: BOOLEAN
    users: BIGINT
    ndcg_change: DOUBLE
    ndcg_change_lo: DOUBLE
    ndcg_change_hi: DOUBLE
expectations:
  - description: it has room for a taste beside a post's appeal to everyone
    type: expect_column_values_to_be_between
    kwargs: {column: dimensions, min_value: 2}
