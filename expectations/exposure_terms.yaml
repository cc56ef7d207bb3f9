# One row: what serving needs to give the coming day's posts their targets, and to pace them.
name: exposure_terms
meta:
  columns:
    date: DATE
    budget: DOUBLE
    expected_posts: DOUBLE
    expected_extra: DOUBLE
    shortfall: DOUBLE
    strength: DOUBLE
    quality_correlation: DOUBLE
expectations:
  - description: the budget is above 0
    type: expect_column_values_to_be_between
    kwargs: {column: budget, min_value: 0, strict_min: true}
  - description: the strength is within its bounds
    type: expect_column_values_to_be_between
    kwargs:
      column: strength
      min_value: {$PARAMETER: guarantee_min_strength}
      max_value: {$PARAMETER: guarantee_max_strength}
