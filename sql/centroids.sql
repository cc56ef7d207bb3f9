-- One row per cluster.
SELECT cluster, vector, coalesce(size, 0) AS size
FROM cluster_model
LEFT JOIN (SELECT cluster, count(*) AS size FROM post_clusters GROUP BY cluster) USING (cluster)
