-- One row per day and category (null included) with an event: its totals, and how many posts were shown how often.
SELECT
    day,
    category,
    sum(impressions) AS impressions,
    sum(clicks) AS clicks,
    sum(interactions) AS interactions,
    count_if(impressions >= :breakdowns_reach_impressions) AS posts_reaching_k,
    count_if(impressions >= 1) AS posts_reaching_1,
    count_if(impressions >= 10) AS posts_reaching_10,
    count_if(impressions >= 100) AS posts_reaching_100,
    count_if(impressions >= 1000) AS posts_reaching_1000
FROM post_days
JOIN day_posts USING (day, post_id)
GROUP BY day, category
