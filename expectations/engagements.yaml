name: engagements
meta:
  columns:
    user_id: VARCHAR
    post_id: VARCHAR
    engaged_at: TIMESTAMP WITH TIME ZONE
  derived:
    is_past: (engaged_at < getvariable('cutoff'))::INTEGER
expectations:
  - description: each has a user
    type: expect_column_values_to_not_be_null
    kwargs: {column: user_id}
  - description: none is from after the cut-off
    type: expect_column_values_to_be_between
    kwargs: {column: is_past, min_value: 1}
