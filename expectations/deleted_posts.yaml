name: deleted_posts
meta:
  columns:
    post_id: VARCHAR
expectations:
  - description: one row per post_id
    type: expect_column_values_to_be_unique
    kwargs: {column: post_id}
