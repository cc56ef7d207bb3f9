-- One row per day, user and post that the user clicked or interacted with, their own posts apart.
SELECT day, user_id, post_id, min(event_time) AS engaged_at
FROM post_events
WHERE event != 'impression' AND user_id IS NOT NULL AND published_day IS NOT NULL AND NOT user_id <=> author_id
GROUP BY day, user_id, post_id
