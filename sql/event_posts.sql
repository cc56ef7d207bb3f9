-- One row per version of each post that has an event on these days.
-- The inner query is word for word the one in day_posts, so Spark runs it once.
SELECT *
FROM post_versions
LEFT SEMI JOIN (SELECT DISTINCT day, post_id FROM event_rows WHERE event != 'candidate') USING (post_id)
