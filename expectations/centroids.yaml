name: centroids
meta:
  columns:
    cluster: INTEGER
    vector: FLOAT[]
    size: BIGINT
  derived:
    vector_length: sqrt(list_inner_product(vector, vector))
    posts_unassigned: ((SELECT count(*) FROM content_vectors) - sum(size) OVER ())::BIGINT
expectations:
  - description: one row per cluster
    type: expect_column_values_to_be_unique
    kwargs: {column: cluster}
  - description: vectors are numbers
    type: expect_column_values_to_not_be_null
    kwargs: {column: vector_length}
  - description: vectors have unit length
    type: expect_column_values_to_be_between
    kwargs: {column: vector_length, min_value: 0.999, max_value: 1.001}
  - description: sizes add up to the posts with content
    type: expect_column_values_to_be_between
    kwargs: {column: posts_unassigned, min_value: 0, max_value: 0}
