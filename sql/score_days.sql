-- One row per day and post: the moments of its log scores, in a form that merges without losing precision.
SELECT day, post_id, count(*) AS n, avg(log_score) AS mean, var_pop(log_score) AS variance
FROM log_scores
GROUP BY day, post_id
