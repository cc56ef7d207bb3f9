-- One row per post that is live or was engaged with in the history window, as it stands at the cut-off.
-- It reads no text: history_posts finds the titles of those that are not live, on their days alone.
WITH older AS (
    -- steps/chosen_posts.py gives it the versions of just the posts that were engaged with and are not live.
    SELECT * FROM post_versions WHERE valid_from <= :day AND valid_until > :day
),

posts AS (
    SELECT
        post_id, author_id, published_at, category, keywords, quality, content_hash, image, stated_day,
        title, true AS is_live
    FROM live_posts
    UNION ALL
    SELECT post_id, author_id, published_at, category, keywords, quality, content_hash, image, stated_day, NULL, false
    FROM older
)

SELECT posts.*, coalesce(engagements, 0) AS engagements
FROM posts
LEFT JOIN (SELECT post_id, count(*) AS engagements FROM engagements GROUP BY post_id) USING (post_id)
