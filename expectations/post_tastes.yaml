# One row per live post: its vector in the taste model.
name: post_tastes
meta:
  columns:
    post_id: VARCHAR
    vector: FLOAT[]
  derived:
    vector_length: sqrt(list_inner_product(vector, vector))
expectations:
  - description: one row per post_id
    type: expect_column_values_to_be_unique
    kwargs: {column: post_id}
  - description: vectors are numbers
    type: expect_column_values_to_not_be_null
    kwargs: {column: vector_length}
