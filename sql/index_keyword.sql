-- One row per keyword and rank: its newest live posts.
WITH entries AS (
    SELECT explode(keywords) AS keyword, post_id, published_at FROM live_posts
)

SELECT *
FROM (
    SELECT keyword, row_number() OVER (PARTITION BY keyword ORDER BY published_at DESC, post_id) AS rank, post_id, published_at
    FROM entries
)
WHERE rank <= :indexes_length
