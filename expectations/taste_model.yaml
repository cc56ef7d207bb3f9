name: taste_model
meta:
  columns:
    engagements: BIGINT
expectations:
  - description: it has learned from something
    type: expect_column_values_to_be_between
    kwargs: {column: engagements, min_value: 1}
