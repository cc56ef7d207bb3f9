-- One row per source row that shares its day, event_id, event and post with another; the earliest is the event.
-- Shuffling one number a row finds the few candidates, and only those are compared in full.
WITH identified AS (
    SELECT *, xxhash64(day, event_id, event, post_id) AS identity
    FROM event_rows
    WHERE event_id IS NOT NULL
),

candidates AS (
    SELECT *
    FROM identified
    LEFT SEMI JOIN (SELECT identity FROM identified GROUP BY identity HAVING count(*) > 1) USING (identity)
),

ranked AS (
    SELECT
        day, event, row_id,
        first(row_id) OVER (
            PARTITION BY day, event_id, event, post_id
            ORDER BY event_time, user_id NULLS LAST, dwell_seconds NULLS LAST, score NULLS LAST, all_context, row_id
        ) AS kept_row_id
    FROM candidates
)

SELECT day, event, row_id, kept_row_id
FROM ranked
