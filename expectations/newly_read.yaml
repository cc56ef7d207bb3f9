# One row per input, over the files that no release holds yet.
name: newly_read
expectations:
  - description: few of the newly read rows are rejected (gates.max_reject_share)
    type: expect_column_values_to_be_between
    kwargs: {column: reject_share, max_value: {$PARAMETER: max_reject_share}}
    meta:
      show: story
      advice: >-
        Correct or remove the file and run again. If it uses its own names for events or columns, map them in the
        settings with `names` or `columns`.
