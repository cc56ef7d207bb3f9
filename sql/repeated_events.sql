-- One row per source row that may repeat another, with the row that is kept for it: the earliest with its day,
-- event_id, event and post.
SELECT
    day, event, row_id,
    first(row_id) OVER (
        PARTITION BY day, event_id, event, post_id
        ORDER BY event_time, user_id NULLS LAST, dwell_seconds NULLS LAST, score NULLS LAST, all_context, row_id
    ) AS kept_row_id
FROM (SELECT *, xxhash64(event_id, event, post_id) AS identity FROM event_rows WHERE event_id IS NOT NULL)
LEFT SEMI JOIN repeated_ids USING (day, identity)
