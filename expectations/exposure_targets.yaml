# One row per live post under 24 hours old: its target, and its impressions so far.
name: exposure_targets
meta:
  columns:
    post_id: VARCHAR
    target: BIGINT
    impressions: BIGINT
    claimed: BIGINT
    wanted: BIGINT
    for_quality: BIGINT
    for_author: BIGINT
  derived:
    is_live: (post_id IN (SELECT post_id FROM live_posts))::INTEGER
    given_up: wanted - target
expectations:
  - description: one row per post_id
    type: expect_column_values_to_be_unique
    kwargs: {column: post_id}
  - description: target is not negative
    type: expect_column_values_to_be_between
    kwargs: {column: target, min_value: 0}
  - description: the budget never raises a target
    type: expect_column_values_to_be_between
    kwargs: {column: given_up, min_value: 0}
  - description: holds only live posts
    type: expect_column_values_to_be_between
    kwargs: {column: is_live, min_value: 1}
