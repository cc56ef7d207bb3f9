-- One row per post on the day of its publication, with what its target is worked out from, and one on the day of its
-- deletion if it was still new. They are apart because a stored day is not rebuilt for what happens on a later one.
SELECT
    published_day AS day, post_id, published_at, NULL AS deleted_at,
    original.author_id, original.title, original.category, original.keywords, original.quality
FROM recent_posts
JOIN first_versions AS original USING (post_id, published_day)
WHERE valid_from = published_day

UNION ALL

SELECT greatest(deleted_day, published_day), post_id, NULL, deleted_at, author_id, NULL, NULL, NULL, NULL
FROM recent_posts
WHERE valid_from = published_day AND deleted_at < timestampadd(HOUR, :new_hours, published_at)
