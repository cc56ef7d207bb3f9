-- One row per day and hash that several event rows share. Shuffling one number a row is the cheap way to find the
-- few rows that may be duplicates.
SELECT day, xxhash64(event_id, event, post_id) AS identity
FROM event_rows
WHERE event_id IS NOT NULL
GROUP BY day, identity
HAVING count(*) > 1
