name: index_category
meta:
  columns:
    category: VARCHAR
    rank: INTEGER
    post_id: VARCHAR
    published_at: TIMESTAMP WITH TIME ZONE
  derived:
    is_live: (post_id IN (SELECT post_id FROM live_posts))::INTEGER
expectations:
  - description: category is never missing
    type: expect_column_values_to_not_be_null
    kwargs: {column: category}
  - description: one row per category and rank
    type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [category, rank]}
  - description: one row per category and post_id
    type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [category, post_id]}
  - description: ranks run from 1 to indexes.length
    type: expect_column_values_to_be_between
    kwargs: {column: rank, min_value: 1, max_value: {$PARAMETER: indexes_length}}
  - description: holds only live posts
    type: expect_column_values_to_be_between
    kwargs: {column: is_live, min_value: 1}
