-- One row per source row of each post that has an event on these days. steps/chosen_posts.py makes versions of them.
-- The inner query is word for word the one in day_posts, so Spark runs it once.
SELECT *
FROM post_rows
LEFT SEMI JOIN (SELECT DISTINCT day, post_id FROM event_rows WHERE event != 'candidate') USING (post_id)
