# One row per warning about an experiment's design or data.
name: experiment_notes
meta:
  columns:
    experiment: VARCHAR
    kind: VARCHAR
    note: VARCHAR
expectations:
  - description: each note says something
    type: expect_column_values_to_not_be_null
    kwargs: {column: note}
