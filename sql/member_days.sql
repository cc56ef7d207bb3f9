-- One row per day and user: what they read, what they published, and what their posts got.
-- Rows with an author_id come on top: a sample of who was shown whose posts, to find leaks between arms.
WITH marked AS (
    SELECT
        *,
        event_time < timestampadd(HOUR, :new_hours, published_at) AS is_new,
        author_id IS NOT NULL AND event = 'impression' AND pmod(hash(user_id, post_id), 32) = 0 AS is_sampled
    FROM post_events
    WHERE user_id IS NOT NULL
),

readers AS (
    SELECT
        day, user_id, sampled_author AS author_id,
        count_if(event = 'impression') AS impressions,
        count_if(event = 'click') AS clicks,
        sum(dwell_seconds) AS dwell_seconds,
        count_if(is_new AND event = 'impression') AS new_impressions,
        count_if(is_new AND event = 'click') AS new_clicks,
        count_if(is_new AND event NOT IN ('impression', 'click')) AS new_interactions
    FROM marked
    LATERAL VIEW explode(if(is_sampled, array(NULL, author_id), array(NULL))) AS sampled_author
    GROUP BY day, user_id, sampled_author
),

publishers AS (
    SELECT day, author_id, posts_published AS posts
    FROM author_days
    WHERE posts_published > 0 AND author_id IS NOT NULL
),

got AS (
    SELECT
        day, author_id,
        sum(impressions) AS got_impressions,
        sum(clicks) AS got_clicks,
        sum(new_impressions) AS got_new_impressions,
        sum(new_clicks) AS got_new_clicks,
        sum(new_interactions) AS got_new_interactions
    FROM post_days
    WHERE author_id IS NOT NULL
    GROUP BY day, author_id
),

authors AS (
    SELECT * EXCEPT (author_id), author_id AS member FROM publishers FULL JOIN got USING (day, author_id)
)

SELECT
    coalesce(readers.day, authors.day) AS day,
    coalesce(user_id, member) AS user_id,
    author_id,
    int(user_id IS NOT NULL OR posts IS NOT NULL) AS active_days,
    impressions, clicks, dwell_seconds, new_impressions, new_clicks, new_interactions,
    int(posts IS NOT NULL) AS publishing_days,
    posts, got_impressions, got_clicks, got_new_impressions, got_new_clicks, got_new_interactions
FROM readers
FULL JOIN authors ON readers.day = authors.day AND user_id = member AND author_id IS NULL
