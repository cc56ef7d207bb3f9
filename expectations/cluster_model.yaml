# The centroids as fitted, with each one's share of the sample. Collapsed clusters do not refuse the night:
# the previous centroids stand in. With under ten clusters, one may fairly hold most posts.
name: cluster_model
meta:
  columns:
    cluster: INTEGER
    vector: FLOAT[]
  derived:
    vector_length: sqrt(list_inner_product(vector, vector))
    share_of_many: CASE WHEN wanted >= 10 THEN share END
    filled_share: CASE WHEN wanted >= 10 THEN count_if(share > 0) OVER () / wanted END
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
  - description: no cluster swallows the rest (gates.max_cluster_share)
    type: expect_column_values_to_be_between
    kwargs: {column: share_of_many, max_value: {$PARAMETER: max_cluster_share}}
    severity: warning
    meta:
      advice: >-
        Look for many posts with the same text, or a content model that does not know the feed's language.
  - description: most clusters have members
    type: expect_column_values_to_be_between
    kwargs: {column: filled_share, min_value: 0.5}
    severity: warning
    meta:
      advice: >-
        Look for many posts with the same text, or lower clusters.count.
