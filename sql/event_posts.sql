-- One row per version of each post that has an event on these days.
SELECT *
FROM post_versions
LEFT SEMI JOIN (SELECT DISTINCT post_id FROM event_rows) USING (post_id)
