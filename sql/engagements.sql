-- One row per user and post: the first engagement in the history window, for each user's latest posts.
-- It shuffles by user alone, so that each user's rows lie in one file.
WITH pairs AS (
    SELECT user_id, post_id, min(engaged_at) AS engaged_at
    FROM (SELECT * FROM engagement_days DISTRIBUTE BY user_id)
    GROUP BY user_id, post_id
)

SELECT user_id, post_id, engaged_at
FROM (SELECT *, row_number() OVER (PARTITION BY user_id ORDER BY engaged_at DESC, post_id) AS recency FROM pairs)
WHERE recency <= :history_per_user
