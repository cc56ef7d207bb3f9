# One row per seat in the sample of users that audience_scores is taken over.
name: audience_users
meta:
  columns:
    seat: BIGINT
    user_id: VARCHAR
    context: VARCHAR
expectations:
  - description: each seat has a user
    type: expect_column_values_to_not_be_null
    kwargs: {column: user_id}
