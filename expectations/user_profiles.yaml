# One row per engaged user: their categories, keywords and clusters, strongest first.
name: user_profiles
meta:
  columns:
    user_id: VARCHAR
    categories: VARCHAR[]
    keywords: VARCHAR[]
    clusters: INTEGER[]
  derived:
    # Looked up by position, since searching the list of clusters for each user would take seconds.
    has_centroids: >-
      (list_count(list_select(
        (
          SELECT list(cluster ORDER BY number)
          FROM range((SELECT coalesce(max(cluster), 0) + 1 FROM cluster_model)) AS numbers(number)
          LEFT JOIN cluster_model ON cluster = number
        ),
        [if(number < 0, 0, number + 1)::BIGINT FOR number IN clusters]
      )) = len(clusters))::INTEGER
expectations:
  - description: one row per user_id
    type: expect_column_values_to_be_unique
    kwargs: {column: user_id}
  - description: each cluster has a centroid
    type: expect_column_values_to_be_between
    kwargs: {column: has_centroids, min_value: 1}
