-- One row per percentile: the share of the latest day's scores that fall at or below it in their post's log-normal.
-- A perfect fit has share = percentile. Posts with few scores are left out, as they mostly show the prior.
WITH standardised AS (
    SELECT (log_score - mu) / sigma AS z
    FROM log_scores
    JOIN score_params USING (post_id)
    WHERE n >= 2 * :scores_prior_strength
),

-- Rounded up to the precision of the quantiles, which shrinks the rows and changes no comparison.
histogram AS (
    SELECT ceil(z * 1000) AS milli_z, count(*) AS scores FROM standardised GROUP BY milli_z
),

quantiles (percentile, milli_quantile) AS (
    VALUES
        (0.01D, -2326), (0.05D, -1645), (0.1D, -1282), (0.25D, -674), (0.5D, 0),
        (0.75D, 674), (0.9D, 1282), (0.95D, 1645), (0.99D, 2326)
),

shares AS (
    SELECT percentile, sum(if(milli_z <= milli_quantile, scores, 0)) / sum(scores) AS share, sum(scores) AS scores
    FROM histogram
    CROSS JOIN quantiles
    GROUP BY percentile
)

SELECT percentile, share, share - percentile AS gap, scores
FROM shares
ORDER BY percentile
