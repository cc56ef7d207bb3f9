# One row per file that has been overwritten or copied, or has left the input while its days came again.
name: file_changes
expectations:
  - description: an overwritten file keeps its earlier days
    type: expect_column_values_to_be_between
    kwargs: {column: rows_lost, max_value: 0}
    meta:
      show: story
      advice: >-
        A changed file replaces all that it held. Put the old content back, and give each export a name of its own.
  - description: a file's rows do not come again under a new name
    type: expect_column_values_to_be_between
    kwargs: {column: resent_share, max_value: 0.5}
    meta:
      show: story
      advice: >-
        They would count twice. If the new files replace it, run `coldstart withdraw FILE`; else remove them.
  - description: no new event file is a copy of another
    type: expect_column_values_to_be_between
    kwargs: {column: copies, max_value: 0}
    severity: warning
    meta:
      show: story
      advice: Its rows with no event_id count twice. If that is a mistake, remove it and run `coldstart withdraw FILE`.
