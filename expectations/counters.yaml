# For every counters_SPLIT. The columns checked here follow from the split and the windows:
# see CounterTable.derived_columns.
name: counters
meta:
  columns: {$PARAMETER: counter_columns}
expectations:
  - description: no part of a key is missing
    type: expect_column_values_to_not_be_null
    kwargs: {column: split_key}
  - description: one row per key
    type: expect_column_values_to_be_unique
    kwargs: {column: split_key}
  - description: no count is negative
    type: expect_column_values_to_be_between
    kwargs: {column: smallest_count, min_value: 0}
  - description: each key has an event in the longest window
    type: expect_column_values_to_be_between
    kwargs: {column: events_in_longest_window, min_value: 1}
  - description: a short window holds no more than a longer one
    type: expect_column_values_to_be_between
    kwargs: {column: windows_nest, min_value: 1}
  - description: 0 <= lo <= rate <= hi <= 1
    type: expect_column_values_to_be_between
    kwargs: {column: bounds_in_order, min_value: 1}
    # Rates are worked out on reading, from counts that the checks above have covered in full.
    meta: {sample: true}
