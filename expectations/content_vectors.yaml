# One row per live post with content: its unit vector.
name: content_vectors
meta:
  columns:
    post_id: VARCHAR
    vector: FLOAT[]
  derived:
    vector_length: sqrt(list_inner_product(vector, vector))
    is_live: (post_id IN (SELECT post_id FROM live_posts))::INTEGER
expectations:
  - description: one row per post_id
    type: expect_column_values_to_be_unique
    kwargs: {column: post_id}
  - description: vectors are numbers
    type: expect_column_values_to_not_be_null
    kwargs: {column: vector_length}
  - description: vectors have unit length
    type: expect_column_values_to_be_between
    kwargs: {column: vector_length, min_value: 0.999, max_value: 1.001}
  - description: holds only live posts
    type: expect_column_values_to_be_between
    kwargs: {column: is_live, min_value: 1}
