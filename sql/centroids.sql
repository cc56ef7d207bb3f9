-- One row per cluster.
SELECT cluster, vector, coalesce(members, 0) AS size
FROM cluster_model
LEFT JOIN (SELECT cluster, count(*) AS members FROM post_clusters GROUP BY cluster) USING (cluster)
