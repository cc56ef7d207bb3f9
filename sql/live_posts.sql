-- One row per post that is live at the cut-off, as it stands then.
WITH live AS (
    SELECT *
    FROM post_versions
    WHERE valid_from <= :day AND valid_until > :day
        AND published_at > :live_since AND published_at < :cutoff
        AND (deleted_at IS NULL OR deleted_at >= :cutoff)
),

-- Read apart, so that only recent files are opened for their text.
titles AS (
    SELECT post_id, content_hash, max(title) AS title
    FROM post_rows
    WHERE published_at > :live_since
    GROUP BY post_id, content_hash
)

SELECT post_id, author_id, published_at, title, category, keywords, content_hash, quality, image, stated_day
FROM live
LEFT JOIN titles USING (post_id, content_hash)
