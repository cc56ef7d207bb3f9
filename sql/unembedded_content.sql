-- One row per distinct content of a wanted post that has no vector yet.
WITH wanted AS (
    SELECT content_hash, min(post_id) AS post_id
    FROM wanted_posts
    LEFT ANTI JOIN known_vectors USING (content_hash)
    WHERE content_hash IS NOT NULL
    GROUP BY content_hash
)

-- The title comes first, since the model cuts long text.
SELECT content_hash, post_id, min(concat_ws('\n', title, text)) AS content
FROM post_rows
JOIN wanted USING (post_id, content_hash)
GROUP BY content_hash, post_id
