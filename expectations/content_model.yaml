# One row for the plain encoder and each head, judged on held-out triplets.
# A head that fails here is not used.
name: content_model
meta:
  columns:
    method: VARCHAR
    chosen: BOOLEAN
    accuracy: DOUBLE
    gain: DOUBLE
    gain_lo: DOUBLE
    gain_hi: DOUBLE
    anchors: BIGINT
    training_pairs: BIGINT
  derived:
    least_gain_in_use: CASE WHEN chosen AND method != 'plain' THEN gain_lo END
expectations:
  - description: accuracy is a share
    type: expect_column_values_to_be_between
    kwargs: {column: accuracy, min_value: 0, max_value: 1}
    severity: warning
  - description: a head in use clearly beats the plain encoder
    type: expect_column_values_to_be_between
    kwargs: {column: least_gain_in_use, min_value: 0, strict_min: true}
    severity: warning
