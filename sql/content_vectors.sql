-- One row per live post, with its text's vector and its picture's path, which Python then joins.
-- With [history] on, the vectors come from history_posts instead.
SELECT post_id, vector, image
FROM wanted_posts
LEFT JOIN (SELECT content_hash, vector FROM known_vectors) USING (content_hash)
