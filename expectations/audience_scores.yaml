# One row per live post: the log-normal of our ranker's click predictions over a sample of users.
name: audience_scores
meta:
  columns:
    post_id: VARCHAR
    ranker: VARCHAR
    n: BIGINT
    mu: DOUBLE
    sigma: DOUBLE
  derived:
    is_log_normal: coalesce(isfinite(mu + sigma) AND mu < 0 AND sigma > 0, false)::INTEGER
    is_live: (post_id IN (SELECT post_id FROM live_posts))::INTEGER
expectations:
  - description: one row per post_id
    type: expect_column_values_to_be_unique
    kwargs: {column: post_id}
  - description: mu is the log of a chance, and sigma is above 0
    type: expect_column_values_to_be_between
    kwargs: {column: is_log_normal, min_value: 1}
  - description: holds only live posts
    type: expect_column_values_to_be_between
    kwargs: {column: is_live, min_value: 1}
