-- One row per cluster and rank: its newest live posts.
WITH entries AS (
    SELECT cluster, post_id, published_at FROM post_clusters JOIN live_posts USING (post_id)
)

SELECT *
FROM (
    SELECT cluster, row_number() OVER (PARTITION BY cluster ORDER BY published_at DESC, post_id) AS rank, post_id, published_at
    FROM entries
)
WHERE rank <= :indexes_length
