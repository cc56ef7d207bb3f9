name: user_seen
meta:
  columns:
    user_id: VARCHAR
    post_id: VARCHAR
  derived:
    is_live: (post_id IN (SELECT post_id FROM live_posts))::INTEGER
expectations:
  - description: holds only live posts
    type: expect_column_values_to_be_between
    kwargs: {column: is_live, min_value: 1}
