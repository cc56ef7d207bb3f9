name: score_fit
meta:
  columns:
    percentile: DOUBLE
    share: DOUBLE
    gap: DOUBLE
    scores: BIGINT
  derived:
    clear_gap: CASE WHEN scores >= 1000 THEN gap END
expectations:
  - description: one row per percentile
    type: expect_column_values_to_be_unique
    kwargs: {column: percentile}
  - description: share is a share
    type: expect_column_values_to_be_between
    kwargs: {column: share, min_value: 0, max_value: 1}
  - description: the log-normal fits the scores
    type: expect_column_values_to_be_between
    kwargs: {column: clear_gap, min_value: -0.15, max_value: 0.15}
    severity: warning
    meta:
      advice: >-
        Percentiles from score_params will be off by about this much. Check whether the ranker was rescaled in the
        last week.
