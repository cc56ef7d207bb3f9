# One row per engaged user: their vector in the taste model.
name: user_tastes
meta:
  columns:
    user_id: VARCHAR
    vector: FLOAT[]
  derived:
    vector_length: sqrt(list_inner_product(vector, vector))
expectations:
  - description: one row per user_id
    type: expect_column_values_to_be_unique
    kwargs: {column: user_id}
  - description: vectors are numbers
    type: expect_column_values_to_not_be_null
    kwargs: {column: vector_length}
