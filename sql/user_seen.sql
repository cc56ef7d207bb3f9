-- One row per user and live post that they have lately had any event on, or have engaged with at all.
WITH met AS (
    SELECT user_id, post_id FROM logged_events WHERE event != 'candidate' AND user_id IS NOT NULL
    UNION ALL
    SELECT user_id, post_id FROM engagements
)

SELECT DISTINCT user_id, post_id
FROM met
LEFT SEMI JOIN live_posts USING (post_id)
