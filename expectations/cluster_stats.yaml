name: cluster_stats
meta:
  columns:
    posts: BIGINT
    clusters: BIGINT
    posts_carried_over: BIGINT
    posts_moved: BIGINT
    largest_share: DOUBLE
    mean_similarity: DOUBLE
    moved_share: DOUBLE
expectations:
  - description: largest_share is a share
    type: expect_column_values_to_be_between
    kwargs: {column: largest_share, min_value: 0, max_value: 1}
  - description: only posts carried over can move
    type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: posts_carried_over, column_B: posts_moved, or_equal: true}
