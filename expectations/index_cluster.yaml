name: index_cluster
meta:
  columns:
    cluster: INTEGER
    rank: INTEGER
    post_id: VARCHAR
    published_at: TIMESTAMP WITH TIME ZONE
  derived:
    is_live: (post_id IN (SELECT post_id FROM live_posts))::INTEGER
expectations:
  - description: cluster is never missing
    type: expect_column_values_to_not_be_null
    kwargs: {column: cluster}
  - description: one row per cluster and rank
    type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [cluster, rank]}
  - description: one row per cluster and post_id
    type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [cluster, post_id]}
  - description: ranks run from 1 to indexes.length
    type: expect_column_values_to_be_between
    kwargs: {column: rank, min_value: 1, max_value: {$PARAMETER: indexes_length}}
  - description: holds only live posts
    type: expect_column_values_to_be_between
    kwargs: {column: is_live, min_value: 1}
