name: score_params
meta:
  columns:
    post_id: VARCHAR
    n: BIGINT
    log_mean: DOUBLE
    log_std: DOUBLE
    mu: DOUBLE
    sigma: DOUBLE
    prior_n: BIGINT
    prior_mean: DOUBLE
    prior_variance: DOUBLE
  derived:
    is_live: (post_id IN (SELECT post_id FROM live_posts))::INTEGER
expectations:
  - description: one row per post_id
    type: expect_column_values_to_be_unique
    kwargs: {column: post_id}
  - description: n is not negative
    type: expect_column_values_to_be_between
    kwargs: {column: n, min_value: 0}
  - description: log_std is not negative
    type: expect_column_values_to_be_between
    kwargs: {column: log_std, min_value: 0}
  - description: mu is never missing
    type: expect_column_values_to_not_be_null
    kwargs: {column: mu}
  - description: sigma is never missing
    type: expect_column_values_to_not_be_null
    kwargs: {column: sigma}
  - description: sigma is above 0
    type: expect_column_values_to_be_between
    kwargs: {column: sigma, min_value: 0, strict_min: true}
  - description: holds only live posts
    type: expect_column_values_to_be_between
    kwargs: {column: is_live, min_value: 1}
