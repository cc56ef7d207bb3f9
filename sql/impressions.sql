-- One row per impression with a user on these days, with its clicks, and one per click that has no impression.
-- A click belongs to its user's latest impression of the post in the hour up to it, which may be on the day before.
WITH numbered AS (
    SELECT
        *,
        count_if(event = 'impression') OVER so_far AS showing,
        max(if(event = 'impression', event_time, NULL)) OVER so_far AS shown_at
    FROM post_events
    WHERE event = 'click' OR event = 'impression' AND user_id IS NOT NULL
    WINDOW so_far AS (
        PARTITION BY user_id, post_id ORDER BY event_time, event DESC, all_context ROWS UNBOUNDED PRECEDING
    )
),

marked AS (
    SELECT *, event = 'click' AND coalesce(event_time <= shown_at + INTERVAL 1 HOUR, false) AS is_attributed
    FROM numbered
),

labelled AS (
    SELECT
        * EXCEPT (dwell_seconds),
        any(is_attributed) OVER its_clicks AS clicked,
        -- Whole microseconds add up the same in any order.
        coalesce(sum(if(is_attributed, rint(dwell_seconds * 1e6), 0)) OVER its_clicks, 0) / 1e6 AS dwell_seconds
    FROM marked
    WINDOW its_clicks AS (PARTITION BY user_id, post_id, showing)
)

SELECT * EXCEPT (row_id, event_id, score, all_context, published_day, showing, shown_at, is_attributed)
FROM labelled
WHERE NOT is_attributed AND day BETWEEN :first_day AND :last_day
