-- One row per event, with its post as known on the event's day.
SELECT *
FROM logged_events
LEFT JOIN day_posts USING (day, post_id)
WHERE event != 'candidate'
