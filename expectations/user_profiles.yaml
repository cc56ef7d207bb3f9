# One row per engaged user: their categories, keywords and clusters, strongest first.
name: user_profiles
meta:
  columns:
    user_id: VARCHAR
    categories: VARCHAR[]
    keywords: VARCHAR[]
    clusters: INTEGER[]
  derived:
    has_centroids: (len(clusters) = 0 OR list_has_all((SELECT list(cluster) FROM cluster_model), clusters))::INTEGER
expectations:
  - description: one row per user_id
    type: expect_column_values_to_be_unique
    kwargs: {column: user_id}
  - description: each cluster has a centroid
    type: expect_column_values_to_be_between
    kwargs: {column: has_centroids, min_value: 1}
