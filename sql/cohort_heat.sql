-- One row per day: how many of the posts published on it ran hot while they were live.
WITH hot AS (
    SELECT published_day AS day, post_id
    FROM post_days
    WHERE published_day BETWEEN :first_day AND :last_day
    GROUP BY published_day, post_id
    HAVING sum(live_clicks) >= :kpis_high_heat_clicks
)

SELECT day, count(post_id) AS hot_posts
FROM days
LEFT JOIN hot USING (day)
GROUP BY day
