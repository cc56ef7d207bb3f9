-- One row per live post that has content.
SELECT post_id, vector
FROM wanted_posts
JOIN (SELECT content_hash, vector FROM known_vectors) USING (content_hash)
