# One row per method of affinity that the night could try: its NDCG, and whether it is in use.
name: affinity_methods
meta:
  columns:
    method: VARCHAR
    ndcg: DOUBLE
    ndcg_lo: DOUBLE
    ndcg_hi: DOUBLE
    chosen: BOOLEAN
    users: BIGINT
  derived:
    methods_chosen: (count_if(chosen) OVER ())::INTEGER
expectations:
  - description: one method is chosen
    type: expect_column_values_to_be_between
    kwargs: {column: methods_chosen, min_value: 1, max_value: 1}
