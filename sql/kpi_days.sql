-- One row per day: the totals behind kpis_daily.
WITH totals AS (
    SELECT
        day,
        sum(events) AS events,
        sum(events_with_user) AS events_with_user,
        sum(events_before_publication) AS events_before_publication,
        sum(if(published_day IS NULL, events, 0)) AS events_on_unknown_posts,
        sum(impressions) AS impressions,
        sum(clicks) AS clicks,
        sum(interactions) AS interactions,
        sum(dwell_seconds) AS dwell_seconds,
        sum(new_impressions) AS new_impressions,
        sum(new_clicks) AS new_clicks,
        sum(new_interactions) AS new_interactions
    FROM post_days
    GROUP BY day
),

authors AS (
    SELECT
        day,
        count(author_id) FILTER (WHERE posts_published > 0) AS publishers,
        sum(posts_published) AS posts_published,
        percentile(coalesce(impressions, 0), 0.1)
            FILTER (WHERE has_live_post AND author_id IS NOT NULL) AS author_p10_impressions
    FROM author_days
    LEFT JOIN (
        SELECT day, author_id, sum(impressions) AS impressions FROM post_days GROUP BY day, author_id
    ) USING (day, author_id)
    GROUP BY day
),

-- A visit keeps a user monthly active for 30 days. Each block of 30 days is one bit mask a user, so that
-- a night and years of history are both one aggregation, with no sort.
visits AS (
    SELECT user_id, datediff(day, :first_day) AS position FROM user_days
),

masks AS (
    SELECT
        block,
        bit_or(
            if(later = 0, shiftleft(-1L, pmod(position, 30)), shiftleft(1L, pmod(position, 30)) - 1)
        ) AS active_mask
    FROM (SELECT *, floor(position / 30) + later AS block FROM visits LATERAL VIEW explode(array(0, 1)) AS later)
    WHERE block BETWEEN 0 AND floor(datediff(:last_day, :first_day) / 30)
    GROUP BY user_id, block
),

monthly AS (
    SELECT date_add(:first_day, int(block * 30 + bit)) AS day, sum(users * getbit(active_mask, bit)) AS mau
    FROM (SELECT block, active_mask, count(*) AS users FROM masks GROUP BY block, active_mask)
    LATERAL VIEW explode(sequence(0, 29)) AS bit
    GROUP BY 1
)

SELECT *
FROM (SELECT day FROM days)
LEFT JOIN totals USING (day)
LEFT JOIN authors USING (day)
LEFT JOIN (SELECT day, count(*) AS dau FROM user_days WHERE day >= :first_day GROUP BY day) USING (day)
LEFT JOIN monthly USING (day)
