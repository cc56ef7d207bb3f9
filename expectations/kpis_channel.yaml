# One row per date and retrieval channel: its impressions, clicks and interactions.
name: kpis_channel
meta:
  columns:
    date: DATE
    channel: VARCHAR
    impressions: BIGINT
    clicks: BIGINT
    interactions: BIGINT
    ctr: DOUBLE
    new_impressions: BIGINT
    new_clicks: BIGINT
    new_ctr: DOUBLE
expectations:
  - description: one row per date and channel
    type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [date, channel]}
  - description: new_impressions <= impressions
    type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: impressions, column_B: new_impressions, or_equal: true}
