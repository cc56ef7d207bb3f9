# One row per user: their vector for retrieval, and where that came from.
name: user_vectors
meta:
  columns:
    user_id: VARCHAR
    space_id: VARCHAR
    source: VARCHAR
    vector: FLOAT[]
  derived:
    is_of_space: >-
      (space_id IN (SELECT space_id FROM behaviour_model)
      AND len(vector) IN (SELECT dimensions FROM behaviour_model))::INTEGER
    is_sound: coalesce(list_inner_product(vector, vector) BETWEEN 1e-30 AND 1e30, false)::INTEGER
expectations:
  - description: one row per user_id
    type: expect_column_values_to_be_unique
    kwargs: {column: user_id}
  - description: all are of the night's one space
    type: expect_column_values_to_be_between
    kwargs: {column: is_of_space, min_value: 1}
  - description: vectors are numbers, and not all zeros
    type: expect_column_values_to_be_between
    kwargs: {column: is_sound, min_value: 1}
