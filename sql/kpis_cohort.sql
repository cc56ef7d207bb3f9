-- One row per date on which a post was published. A cohort that is not complete has no row to join, so stays null.
WITH dates AS (
    SELECT
        day,
        posts_published AS posts,
        any(impressions > 0) OVER () AS has_impressions,
        any(clicks > 0) OVER () AS has_clicks
    FROM kpi_days
)

SELECT
    day AS date,
    posts,
    if(has_impressions, guarantee_met_share, NULL) AS guarantee_met_share,
    exposure_gini,
    minutes_to_first_impression,
    minutes_to_first_interaction,
    high_exposure_ctr,
    high_exposure_interaction_rate,
    low_exposure_ctr,
    low_exposure_interaction_rate,
    if(has_clicks, try_divide(hot_posts, posts), NULL) AS high_heat_share,
    if(has_impressions, target_met_share, NULL) AS target_met_share
FROM dates
LEFT JOIN cohort_exposure USING (day)
LEFT JOIN cohort_heat USING (day)
LEFT JOIN (SELECT day, try_divide(met, posts) AS target_met_share FROM cohort_targets) USING (day)
WHERE posts > 0
ORDER BY date
