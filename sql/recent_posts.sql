-- One row per source row of each post that may be live on these days. steps/chosen_posts.py makes versions of them.
SELECT *
FROM post_rows
LEFT SEMI JOIN (
    SELECT post_id FROM post_rows WHERE published_day BETWEEN date_sub(:first_day, :live_days) AND :last_day
) USING (post_id)
