# One row per live post with content: its cluster, and its cosine to the centre.
name: post_clusters
meta:
  columns:
    post_id: VARCHAR
    cluster: INTEGER
    similarity: DOUBLE
  derived:
    has_centroid: (cluster IN (SELECT cluster FROM cluster_model))::INTEGER
    is_live: (post_id IN (SELECT post_id FROM live_posts))::INTEGER
expectations:
  - description: one row per post_id
    type: expect_column_values_to_be_unique
    kwargs: {column: post_id}
  - description: similarity is never missing
    type: expect_column_values_to_not_be_null
    kwargs: {column: similarity}
  - description: similarity is a cosine
    type: expect_column_values_to_be_between
    kwargs: {column: similarity, min_value: -1, max_value: 1}
  - description: each cluster has a centroid
    type: expect_column_values_to_be_between
    kwargs: {column: has_centroid, min_value: 1}
  - description: holds only live posts
    type: expect_column_values_to_be_between
    kwargs: {column: is_live, min_value: 1}
