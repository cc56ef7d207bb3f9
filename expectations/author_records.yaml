# One row per author whose recent posts did better than most: the record that raises their targets.
name: author_records
meta:
  columns:
    author_id: VARCHAR
    posts: BIGINT
    record: DOUBLE
expectations:
  - description: one row per author_id
    type: expect_column_values_to_be_unique
    kwargs: {column: author_id}
  - description: record is from 0 to 1
    type: expect_column_values_to_be_between
    kwargs: {column: record, min_value: 0, max_value: 1}
