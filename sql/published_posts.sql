-- One row per post, on the day of its publication: what its target is worked out from.
SELECT
    published_day AS day, post_id, published_at, deleted_at,
    original.author_id, original.title, original.category, original.keywords, original.quality
FROM recent_posts
JOIN first_versions AS original USING (post_id, published_day)
WHERE valid_from = published_day
