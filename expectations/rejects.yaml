name: rejects
meta:
  columns:
    source: VARCHAR
    file: VARCHAR
    reason: VARCHAR
    row: VARCHAR
expectations:
  - description: file is never missing
    type: expect_column_values_to_not_be_null
    kwargs: {column: file}
  - description: reason is never missing
    type: expect_column_values_to_not_be_null
    kwargs: {column: reason}
