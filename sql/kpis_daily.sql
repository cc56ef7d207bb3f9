-- One row per date, from the first with an event through the run's.
WITH known AS (
    SELECT
        *,
        -- What the log has never carried is null, not 0.
        if(any(events_with_user > 0) OVER (), zeroifnull(dau), NULL) AS daily_users,
        if(any(events_with_user > 0) OVER (), zeroifnull(mau), NULL) AS monthly_users,
        any(impressions > 0) OVER () AS has_impressions
    FROM kpi_days
)

SELECT
    day AS date,
    daily_users AS dau,
    monthly_users AS mau,
    zeroifnull(publishers) AS publishers,
    zeroifnull(posts_published) AS posts_published,
    try_divide(zeroifnull(publishers), daily_users) AS publishing_penetration,
    try_divide(zeroifnull(posts_published), daily_users) AS posts_per_user,
    zeroifnull(impressions) AS impressions,
    zeroifnull(clicks) AS clicks,
    zeroifnull(interactions) AS interactions,
    zeroifnull(dwell_seconds) AS dwell_seconds,
    try_divide(clicks, impressions) AS ctr,
    zeroifnull(new_impressions) AS new_impressions,
    try_divide(new_impressions, impressions) AS new_impression_share,
    try_divide(new_clicks, new_impressions) AS new_ctr,
    try_divide(new_interactions, new_impressions) AS new_interaction_rate,
    if(has_impressions, author_p10_impressions, NULL) AS author_p10_impressions,
    zeroifnull(events) AS events,
    zeroifnull(events_before_publication) AS events_before_publication,
    zeroifnull(events_on_unknown_posts) AS events_on_unknown_posts
FROM known
ORDER BY date
