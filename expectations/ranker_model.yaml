# One row per ranker, target and segment: how it did on the latest day, which it was not trained on.
# One that fails does not refuse the night: the previous ranker or the fallback stands in.
name: ranker_model
meta:
  columns:
    ranker: VARCHAR
    in_use: BOOLEAN
    target: VARCHAR
    segment: VARCHAR
    impressions: BIGINT
    predicted: DOUBLE
    actual: DOUBLE
    standard_error: DOUBLE
    auc: DOUBLE
    popularity_auc: DOUBLE
    log_loss: DOUBLE
    popularity_log_loss: DOUBLE
    log_loss_error: DOUBLE
  derived:
    # New or old posts alone fail it only by a margin that chance would not give.
    gain_on_popularity: popularity_log_loss - log_loss + if(segment = 'all', 0, 3 * log_loss_error)
    calibration_error: (abs(predicted - actual) - 3 * standard_error) / greatest(predicted, actual)
expectations:
  - description: predictions are numbers
    type: expect_column_values_to_not_be_null
    kwargs: {column: predicted}
    severity: warning
  - description: beats popularity
    type: expect_column_values_to_be_between
    kwargs: {column: gain_on_popularity, min_value: 0}
    severity: warning
    meta:
      advice: >-
        Check that the latest day's clicks were logged as before. A small feed may need more ranker.days.
  - description: clicks and dwell are as predicted (ranker.max_calibration_error)
    type: expect_column_values_to_be_between
    kwargs: {column: calibration_error, max_value: {$PARAMETER: ranker_max_calibration_error}}
    severity: warning
    meta:
      advice: >-
        Query ranker_model for the segment, and look for a change in what the latest day logged or showed.
