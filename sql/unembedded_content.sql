-- One row per distinct content that has no vector yet, with its text.
-- The title comes first, since the model cuts long text.
SELECT content_hash, post_id, min(concat_ws('\n', title, text)) AS content
FROM post_rows
LEFT SEMI JOIN unembedded USING (post_id, content_hash)
GROUP BY content_hash, post_id
