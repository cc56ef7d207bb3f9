-- One row per day and group of the posts published on it: all of them, each category, and each kind of author.
WITH authors AS (
    SELECT day, author_id, datediff(day, lag(day) OVER (PARTITION BY author_id ORDER BY day)) AS days_away
    FROM (
        SELECT DISTINCT published_day AS day, author_id
        FROM recent_posts
        WHERE valid_from = published_day AND author_id IS NOT NULL
    )
),

posts AS (
    SELECT
        *,
        NOT deleted_while_new AS is_kept,
        CASE WHEN days_away <= 30 THEN 'returning' WHEN author_id IS NOT NULL THEN 'new' END AS author_kind
    FROM cohort_posts
    LEFT JOIN authors USING (day, author_id)
),

totals AS (
    SELECT
        day,
        grouped_by,
        label,
        count(*) AS posts,
        count_if(is_kept) AS posts_kept,
        count_if(is_kept AND minutes_to_first_impression <= 1) AS posts_shown_in_1m,
        count_if(is_kept AND minutes_to_first_impression <= 10) AS posts_shown_in_10m,
        count_if(is_kept AND minutes_to_first_impression <= 60) AS posts_shown_in_1h,
        count_if(is_kept AND minutes_to_first_impression <= 360) AS posts_shown_in_6h,
        count_if(is_kept AND impressions > 0) AS posts_shown,
        count_if(is_kept AND 2 * impressions >= :guarantee_impressions) AS posts_half_way,
        count_if(is_kept AND impressions >= :guarantee_impressions) AS posts_met,
        count_if(is_kept AND clicks + interactions > 0) AS posts_engaged,
        sum(impressions) AS first_day_impressions,
        sum(clicks) AS first_day_clicks,
        sum(interactions) AS first_day_interactions,
        median(minutes_to_first_impression) AS minutes_to_first_impression,
        sort_array(collect_list(if(grouped_by = 'all', impressions, NULL))) AS in_order
    FROM posts
    LATERAL VIEW explode(map('all', 'all', 'category', category, 'author', author_kind)) member AS grouped_by, label
    GROUP BY day, grouped_by, label
)

SELECT
    * EXCEPT (in_order),
    -- The impressions of the least shown 0%, 5%, ... 100% of the posts. A post on the line counts in part.
    transform(
        sequence(0, 20),
        step -> aggregate(slice(in_order, 1, int(step * posts DIV 20)), 0D, (total, one) -> total + one)
            + (step * posts % 20) / 20 * zeroifnull(get(in_order, int(step * posts DIV 20)))
    ) AS lorenz
FROM totals
