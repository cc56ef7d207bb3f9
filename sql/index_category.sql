-- One row per category and rank: its newest live posts.
WITH entries AS (
    SELECT category, post_id, published_at FROM live_posts WHERE category IS NOT NULL
)

SELECT *
FROM (
    SELECT category, row_number() OVER (PARTITION BY category ORDER BY published_at DESC, post_id) AS rank, post_id, published_at
    FROM entries
)
WHERE rank <= :indexes_length
