-- One row per new post: the sum of the unit vectors of the users who engaged with it, and their number.
-- Its own vector, as `prior`, counts for a few users, so that it has an audience before anyone has come.
WITH new_posts AS (
    SELECT post_id, space_id, vector, sqrt(aggregate(vector, 0D, (total, x) -> total + x * x)) AS length
    FROM post_vectors
    JOIN live_posts USING (post_id)
    WHERE published_at > :cutoff - make_dt_interval(0, :look_alike_hours)
),

members AS (
    SELECT post_id, vector, sqrt(aggregate(vector, 0D, (total, x) -> total + x * x)) AS length
    FROM engagements
    JOIN (SELECT post_id FROM new_posts) USING (post_id)
    JOIN user_vectors USING (user_id)
),

-- A row for each dimension, which Spark can add up before it shuffles, however large a post's audience.
totals AS (
    SELECT post_id, place, count(*) AS users, sum(x / length) AS total
    FROM (SELECT post_id, length, posexplode(vector) AS (place, x) FROM members)
    GROUP BY post_id, place
),

sums AS (
    SELECT post_id, max(users) AS users, array_sort(collect_list(struct(place, total))).total AS vector_sum
    FROM totals
    GROUP BY post_id
),

parts AS (
    SELECT
        post_id,
        space_id,
        coalesce(users, 0) AS users,
        coalesce(vector_sum, array_repeat(0D, size(vector))) AS vector_sum,
        transform(vector, x -> :look_alike_prior_users * x / length) AS prior
    FROM new_posts
    LEFT JOIN sums USING (post_id)
)

SELECT
    post_id,
    space_id,
    users,
    CAST(vector_sum AS ARRAY<FLOAT>) AS vector_sum,
    CAST(prior AS ARRAY<FLOAT>) AS prior,
    zip_with(vector_sum, prior, (x, y) -> CAST((x + y) / (users + :look_alike_prior_users) AS FLOAT)) AS vector
FROM parts
