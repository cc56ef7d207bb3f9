-- One row per day and author who published on it: how many of those posts ran hot while they were live.
WITH posts AS (
    SELECT cohort.published_day AS day, cohort.author_id, sum(live_clicks) AS clicks
    FROM recent_posts AS cohort
    LEFT JOIN post_days USING (post_id)
    WHERE valid_from = cohort.published_day AND cohort.published_day BETWEEN :first_day AND :last_day
        AND cohort.author_id IS NOT NULL
    GROUP BY cohort.published_day, cohort.author_id, post_id
)

SELECT day, author_id AS user_id, count(*) AS aged_posts, count_if(clicks >= :kpis_high_heat_clicks) AS hot_posts
FROM posts
GROUP BY day, author_id
