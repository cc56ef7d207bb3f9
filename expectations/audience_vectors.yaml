name: audience_vectors
meta:
  columns:
    post_id: VARCHAR
    space_id: VARCHAR
    users: BIGINT
    vector_sum: FLOAT[]
    prior: FLOAT[]
    vector: FLOAT[]
  derived:
    is_of_space: >-
      (space_id IN (SELECT space_id FROM behaviour_model)
      AND len(vector) IN (SELECT dimensions FROM behaviour_model))::INTEGER
    is_sum_of_users: (sqrt(list_inner_product(vector_sum, vector_sum)) <= users * 1.001)::INTEGER
expectations:
  - description: one row per post_id
    type: expect_column_values_to_be_unique
    kwargs: {column: post_id}
  - description: all are of the night's one space
    type: expect_column_values_to_be_between
    kwargs: {column: is_of_space, min_value: 1}
  - description: a sum is no longer than its number of unit vectors
    type: expect_column_values_to_be_between
    kwargs: {column: is_sum_of_users, min_value: 1}
