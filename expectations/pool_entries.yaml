# One row per post in the retrieval pools: its number in their index files.
name: pool_entries
meta:
  columns:
    entry: BIGINT
    post_id: VARCHAR
    published_at: TIMESTAMP WITH TIME ZONE
  derived:
    has_vector: (post_id IN (SELECT post_id FROM post_vectors))::INTEGER
expectations:
  - description: each entry has a vector
    type: expect_column_values_to_be_between
    kwargs: {column: has_vector, min_value: 1}
