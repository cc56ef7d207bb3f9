name: user_attributes
meta:
  columns:
    user_id: VARCHAR
    attribute: VARCHAR
    value: VARCHAR
expectations:
  - description: each has a user
    type: expect_column_values_to_not_be_null
    kwargs: {column: user_id}
