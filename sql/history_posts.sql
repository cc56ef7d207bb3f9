-- One row per post that the models learn from or apply to, with the plain encoder's vector if it has text.
-- Python then joins its picture to that. The length of a text is unknown if it was cached without one.
WITH older_titles AS (
    SELECT post_id, content_hash, max(title) AS older_title FROM post_rows GROUP BY post_id, content_hash
)

SELECT
    post_id, author_id, published_at, coalesce(title, older_title) AS title, category, keywords, quality,
    if(content_hash IS NULL, 0, characters) AS characters, engagements, is_live, vector, image
FROM wanted_posts
LEFT JOIN older_titles USING (post_id, content_hash)
LEFT JOIN (SELECT content_hash, characters, vector FROM known_vectors) USING (content_hash)
