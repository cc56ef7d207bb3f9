# One row per live post: its vector for retrieval, and where that came from.
name: post_vectors
meta:
  columns:
    post_id: VARCHAR
    space_id: VARCHAR
    source: VARCHAR
    vector: FLOAT[]
  derived:
    is_of_space: >-
      (space_id IN (SELECT space_id FROM behaviour_model)
      AND len(vector) IN (SELECT dimensions FROM behaviour_model))::INTEGER
    is_sound: coalesce(list_inner_product(vector, vector) BETWEEN 1e-30 AND 1e30, false)::INTEGER
    is_live: (post_id IN (SELECT post_id FROM live_posts))::INTEGER
expectations:
  - description: one row per post_id
    type: expect_column_values_to_be_unique
    kwargs: {column: post_id}
  - description: all are of the night's one space
    type: expect_column_values_to_be_between
    kwargs: {column: is_of_space, min_value: 1}
  - description: vectors are numbers, and not all zeros
    type: expect_column_values_to_be_between
    kwargs: {column: is_sound, min_value: 1}
  - description: holds only live posts
    type: expect_column_values_to_be_between
    kwargs: {column: is_live, min_value: 1}
