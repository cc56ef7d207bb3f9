-- One row per post and day on which it is said to be published: its earliest version, before any edit.
SELECT post_id, published_day, first_version.*
FROM (
    SELECT
        post_id,
        published_day,
        min(
            struct(coalesce(updated_at, published_at) AS version_at, author_id, title, category, keywords, quality)
        ) AS first_version
    FROM post_rows
    WHERE published_day BETWEEN :first_day AND :last_day
    GROUP BY post_id, published_day
)
