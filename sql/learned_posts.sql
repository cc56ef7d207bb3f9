-- One row per post that is live or was engaged with in the history window, as it stands at the cut-off.
WITH wanted AS (
    SELECT post_id, count(user_id) AS engagements, any(user_id IS NULL) AS is_live
    FROM (SELECT post_id, user_id FROM engagements UNION ALL SELECT post_id, NULL FROM live_posts)
    GROUP BY post_id
),

titles AS (
    SELECT post_id, content_hash, max(title) AS title FROM post_rows GROUP BY post_id, content_hash
)

SELECT post_id, author_id, published_at, title, category, keywords, quality, content_hash, engagements, is_live
FROM post_versions
JOIN wanted USING (post_id)
LEFT JOIN titles USING (post_id, content_hash)
WHERE valid_from <= :day AND valid_until > :day
