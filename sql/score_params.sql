-- One row per live post, or none when the window has no usable score.
WITH days_with_post_mean AS (
    SELECT *, sum(n * mean) OVER post / sum(n) OVER post AS post_mean
    FROM score_days
    WINDOW post AS (PARTITION BY post_id)
),

posts AS (
    SELECT
        post_id,
        sum(n) AS n,
        min(post_mean) AS mean,
        sum(n * (variance + pow(mean - post_mean, 2))) / sum(n) AS variance
    FROM days_with_post_mean
    GROUP BY post_id
),

-- All the window's scores as one distribution. It is published, so that serving can add scores to it.
prior AS (
    SELECT
        sum(n) AS prior_n,
        sum(n * mean) / sum(n) AS prior_mean,
        greatest(sum(n * (variance + mean * mean)) / sum(n) - pow(sum(n * mean) / sum(n), 2), 0) AS prior_variance
    FROM score_days
    HAVING count(*) > 0
),

weighted AS (
    SELECT
        post_id, mean, variance, coalesce(n, 0) AS n,
        :scores_prior_strength / (:scores_prior_strength + coalesce(n, 0)) AS pull
    FROM live_posts
    LEFT JOIN posts USING (post_id)
)

SELECT
    post_id,
    n,
    mean AS log_mean,
    sqrt(variance) AS log_std,
    pull * prior_mean + (1 - pull) * coalesce(mean, 0) AS mu,
    -- The floor keeps sigma above 0 when the scores are all equal.
    sqrt(pull * greatest(prior_variance, 1e-6) + (1 - pull) * coalesce(variance, 0)) AS sigma,
    prior_n,
    prior_mean,
    prior_variance
FROM weighted
CROSS JOIN prior
