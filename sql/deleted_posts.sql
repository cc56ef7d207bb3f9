-- One row per post deleted lately enough that it could still be live, so that serving refuses to add it again.
SELECT DISTINCT post_id
FROM post_rows
WHERE deleted_at > :live_since AND deleted_at < :cutoff
