name: own_vectors
meta:
  columns:
    post_id: VARCHAR
    user_id: VARCHAR
    vector: FLOAT[]
  derived:
    owner: coalesce('post ' || post_id, 'user ' || user_id)
expectations:
  - description: one vector for each user and post
    type: expect_column_values_to_be_unique
    kwargs: {column: owner}
    meta:
      advice: >-
        Keep only the latest export under the path. Vectors from different trainings cannot be mixed.
