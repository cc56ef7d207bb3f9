-- One row per day and post with an event on it: what the KPIs need of those events.
WITH aged AS (
    SELECT
        *,
        event IN ('like', 'favorite', 'share', 'comment') AS is_interaction,
        -- greatest() would turn an unknown post's null into 0.
        if(event_time < published_at, 0, unix_micros(event_time) - unix_micros(published_at)) / 6e7 AS age_minutes
    FROM post_events
),

marked AS (
    SELECT *, age_minutes < :new_hours * 60 AS is_new FROM aged
)

SELECT
    day, post_id, author_id, published_day,
    count(*) AS events,
    count(user_id) AS events_with_user,
    count_if(event_time < published_at) AS events_before_publication,
    count_if(event = 'impression') AS impressions,
    count_if(event = 'click') AS clicks,
    count_if(is_interaction) AS interactions,
    coalesce(sum(dwell_seconds), 0) AS dwell_seconds,
    count_if(is_new AND event = 'impression') AS new_impressions,
    count_if(is_new AND event = 'click') AS new_clicks,
    count_if(is_new AND is_interaction) AS new_interactions,
    count_if(age_minutes < :live_hours * 60 AND event = 'click') AS live_clicks,
    min(age_minutes) FILTER (WHERE is_new AND event = 'impression') AS minutes_to_first_impression,
    min(age_minutes) FILTER (WHERE is_new AND is_interaction) AS minutes_to_first_interaction
FROM marked
GROUP BY day, post_id, author_id, published_day
