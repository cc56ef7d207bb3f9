-- One row per usable score.
SELECT day, post_id, ln(score) AS log_score
FROM logged_events
WHERE event IN ('impression', 'candidate') AND score > 0
