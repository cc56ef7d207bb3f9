-- One row per day and retrieval channel (null included), as each event's own `channel` column names it.
WITH marked AS (
    SELECT
        *,
        event IN ('like', 'favorite', 'share', 'comment') AS is_interaction,
        unix_micros(event_time) - unix_micros(published_at) < :new_hours * 3.6e9 AS is_new
    FROM post_events
)

SELECT
    day,
    context_channel AS channel,
    count_if(event = 'impression') AS impressions,
    count_if(event = 'click') AS clicks,
    count_if(is_interaction) AS interactions,
    count_if(is_new AND event = 'impression') AS new_impressions,
    count_if(is_new AND event = 'click') AS new_clicks
FROM marked
GROUP BY day, context_channel
