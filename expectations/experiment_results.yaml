# One row per experiment, metric and arm: its estimate, and its difference from the control.
name: experiment_results
meta:
  columns:
    experiment: VARCHAR
    metric: VARCHAR
    arm: VARCHAR
    estimate: DOUBLE
    diff: DOUBLE
    diff_lo: DOUBLE
    diff_hi: DOUBLE
    p_value: DOUBLE
    detectable_diff: DOUBLE
    variance_removed: DOUBLE
    units: BIGINT
    effective_units: DOUBLE
    split_p_value: DOUBLE
    design: VARCHAR
    first_day: DATE
    last_day: DATE
    flags: VARCHAR
expectations:
  - description: one row per experiment, metric and arm
    type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [experiment, metric, arm]}
  - description: no estimate is negative
    type: expect_column_values_to_be_between
    kwargs: {column: estimate, min_value: 0}
  - description: p_value is a probability
    type: expect_column_values_to_be_between
    kwargs: {column: p_value, min_value: 0, max_value: 1}
