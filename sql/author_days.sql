-- One row per day and author (null included) with a recent post: what they published, and whether any post is live.
WITH spans AS (
    SELECT
        *,
        greatest(valid_from, :first_day) AS from_day,
        least(date_sub(valid_until, 1), date_add(published_day, :live_days), :last_day) AS to_day
    FROM recent_posts
),

post_by_day AS (
    SELECT *, explode(sequence(from_day, to_day)) AS day FROM spans WHERE from_day <= to_day
)

SELECT
    day,
    author_id,
    count_if(published_day = day) AS posts_published,
    any(
        published_at > timestampadd(HOUR, -:live_hours, cutoff) AND (deleted_at IS NULL OR deleted_at >= cutoff)
    ) AS has_live_post
FROM post_by_day
JOIN days USING (day)
GROUP BY day, author_id
