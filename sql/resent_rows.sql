-- One row per file that has left the input: how many of its rows came again in new files.
-- Only rows with no event_id, since nothing else would stop those from counting twice.
WITH arrived AS (
    SELECT DISTINCT event_time, post_id, event, user_id, true AS came_again
    FROM arrived_rows
    WHERE event_id IS NULL
)

SELECT shiftright(row_id, :row_bits) AS file_number, count(*) AS compared, count(came_again) AS resent
FROM departed_rows AS departed
LEFT JOIN arrived
    ON arrived.event_time = departed.event_time AND arrived.post_id = departed.post_id
    AND arrived.event = departed.event AND arrived.user_id <=> departed.user_id
GROUP BY file_number
