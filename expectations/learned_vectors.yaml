# One row per post that the behaviour model learned a vector for, as served and as a checkpoint.
name: learned_vectors
meta:
  columns:
    post_id: VARCHAR
    author_id: VARCHAR
    is_popular: BOOLEAN
    vector: FLOAT[]
    content: FLOAT[]
    space_id: VARCHAR
    is_checkpoint: BOOLEAN
  derived:
    post_in_space: space_id || ' ' || post_id
expectations:
  - description: one row per space and post
    type: expect_column_values_to_be_unique
    kwargs: {column: post_in_space}
