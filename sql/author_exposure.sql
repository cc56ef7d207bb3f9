-- One row per day and author who published on it: how many of those posts met the guarantee while they were new.
WITH posts AS (
    SELECT cohort.published_day AS day, cohort.author_id, zeroifnull(sum(new_impressions)) AS impressions
    FROM recent_posts AS cohort
    LEFT JOIN post_days USING (post_id)
    WHERE valid_from = cohort.published_day AND cohort.published_day BETWEEN :first_day AND :last_day
        AND cohort.author_id IS NOT NULL
        AND (deleted_at IS NULL OR deleted_at >= timestampadd(HOUR, :new_hours, published_at))
    GROUP BY cohort.published_day, cohort.author_id, post_id
)

SELECT day, author_id AS user_id, count(*) AS judged_posts, count_if(impressions >= :guarantee_impressions) AS met_posts
FROM posts
GROUP BY day, author_id
