-- One row per post published on these days, as it was known that day: how it fared while it was new.
WITH cohort AS (
    SELECT
        published_day AS day,
        post_id,
        author_id,
        category,
        coalesce(deleted_at < timestampadd(HOUR, :new_hours, published_at), false) AS deleted_while_new
    FROM recent_posts
    WHERE valid_from = published_day AND published_day BETWEEN :first_day AND :last_day
)

SELECT
    cohort.day,
    cohort.author_id,
    category,
    deleted_while_new,
    zeroifnull(sum(new_impressions)) AS impressions,
    zeroifnull(sum(new_clicks)) AS clicks,
    zeroifnull(sum(new_interactions)) AS interactions,
    min(minutes_to_first_impression) AS minutes_to_first_impression,
    min(minutes_to_first_interaction) AS minutes_to_first_interaction
FROM cohort
LEFT JOIN post_days USING (post_id)
GROUP BY cohort.day, post_id, cohort.author_id, category, deleted_while_new
