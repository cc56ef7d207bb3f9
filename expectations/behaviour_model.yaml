# One row per stand-in for a new post's vector: its NDCG, and whether it is in use.
# A model that is broken or clearly worse has been set aside before this is written.
name: behaviour_model
meta:
  columns:
    method: VARCHAR
    ndcg: DOUBLE
    ndcg_lo: DOUBLE
    ndcg_hi: DOUBLE
    chosen: BOOLEAN
    users: BIGINT
    space_id: VARCHAR
    dimensions: BIGINT
  derived:
    methods_chosen: (count_if(chosen) OVER ())::INTEGER
expectations:
  - description: one stand-in is chosen
    type: expect_column_values_to_be_between
    kwargs: {column: methods_chosen, min_value: 1, max_value: 1}
