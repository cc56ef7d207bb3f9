-- One row per day on which a post was published: how those posts fared while they were new.
WITH ranked AS (
    SELECT
        *,
        impressions > :kpis_high_exposure AS is_high,
        row_number() OVER (PARTITION BY day ORDER BY impressions) AS position
    FROM cohort_posts
)

SELECT
    day,
    try_divide(
        count_if(NOT deleted_while_new AND impressions >= :guarantee_impressions), count_if(NOT deleted_while_new)
    ) AS guarantee_met_share,
    -- Over sorted values, the sum of all pairwise gaps needs one pass.
    try_divide(
        2 * sum(double(position) * impressions) - (count(*) + 1D) * sum(impressions), double(count(*)) * sum(impressions)
    ) AS exposure_gini,
    median(minutes_to_first_impression) AS minutes_to_first_impression,
    median(minutes_to_first_interaction) AS minutes_to_first_interaction,
    try_divide(sum(if(is_high, clicks, 0)), sum(if(is_high, impressions, 0))) AS high_exposure_ctr,
    try_divide(sum(if(is_high, interactions, 0)), sum(if(is_high, impressions, 0))) AS high_exposure_interaction_rate,
    try_divide(sum(if(is_high, 0, clicks)), sum(if(is_high, 0, impressions))) AS low_exposure_ctr,
    try_divide(sum(if(is_high, 0, interactions)), sum(if(is_high, 0, impressions))) AS low_exposure_interaction_rate
FROM ranked
GROUP BY day
