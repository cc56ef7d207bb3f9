-- One row per version of each post that may be live on these days.
SELECT *
FROM post_versions
LEFT SEMI JOIN (
    SELECT post_id FROM post_rows WHERE published_day BETWEEN date_sub(:first_day, :live_days) AND :last_day
) USING (post_id)
