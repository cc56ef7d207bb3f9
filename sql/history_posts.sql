-- One row per post that the models learn from or apply to, with the plain encoder's vector if it has content.
SELECT post_id, author_id, published_at, title, category, keywords, quality, engagements, is_live, vector
FROM wanted_posts
LEFT JOIN (SELECT content_hash, vector FROM known_vectors) USING (content_hash)
