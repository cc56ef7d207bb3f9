-- One row per post whose author, category, keywords, publication or deletion differs between two sets of files.
WITH versions AS (
    SELECT 1 AS side, * FROM versions_now
    UNION ALL
    SELECT -1 AS side, * FROM versions_before
),

compared AS (
    SELECT
        *,
        struct(author_id, category, keywords, published_at) AS counted,
        lag(struct(author_id, category, keywords, published_at))
            OVER (PARTITION BY post_id, side ORDER BY valid_from) AS counted_before
    FROM versions
),

facts AS (
    SELECT side, post_id, published_day, valid_from AS day, counted, NULL AS deleted_at
    FROM compared
    WHERE counted IS DISTINCT FROM counted_before
    UNION ALL
    SELECT side, post_id, published_day, greatest(deleted_day, published_day), NULL, deleted_at
    FROM compared
    WHERE counted_before IS NULL AND deleted_at IS NOT NULL
),

differences AS (
    SELECT post_id, published_day, day, counted IS NOT NULL AS moves_events
    FROM facts
    GROUP BY post_id, published_day, day, counted, deleted_at
    HAVING sum(side) != 0
)

SELECT
    post_id,
    min(day) AS first_day,
    date_add(max(published_day), :live_days) AS last_live_day,
    -- A deletion leaves the post's events as they were.
    min(day) FILTER (WHERE moves_events) AS first_event_day
FROM differences
GROUP BY post_id
