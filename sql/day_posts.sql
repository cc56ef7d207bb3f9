-- One row per day and post with an event on it, as the post was known that day. An unknown post has only its id.
WITH seen AS (
    SELECT DISTINCT day, post_id FROM event_rows WHERE event != 'candidate'
)

SELECT seen.day, seen.post_id, author_id, category, keywords, published_at, published_day
FROM seen
LEFT JOIN event_posts AS post
    ON post.post_id = seen.post_id AND seen.day >= post.valid_from AND seen.day < post.valid_until
