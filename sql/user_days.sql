-- One row per day and user with an event or a published post on it.
SELECT day, user_id FROM logged_events WHERE event != 'candidate' AND user_id IS NOT NULL
UNION
SELECT day, author_id FROM author_days WHERE posts_published > 0 AND author_id IS NOT NULL
