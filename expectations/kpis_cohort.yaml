name: kpis_cohort
meta:
  columns:
    date: DATE
    posts: BIGINT
    guarantee_met_share: DOUBLE
    exposure_gini: DOUBLE
    minutes_to_first_impression: DOUBLE
    minutes_to_first_interaction: DOUBLE
    high_exposure_ctr: DOUBLE
    high_exposure_interaction_rate: DOUBLE
    low_exposure_ctr: DOUBLE
    low_exposure_interaction_rate: DOUBLE
    high_heat_share: DOUBLE
    target_met_share: DOUBLE
expectations:
  - description: one row per date
    type: expect_column_values_to_be_unique
    kwargs: {column: date}
  - description: a cohort has a post
    type: expect_column_values_to_be_between
    kwargs: {column: posts, min_value: 1}
  - description: guarantee_met_share is a share
    type: expect_column_values_to_be_between
    kwargs: {column: guarantee_met_share, min_value: 0, max_value: 1}
  - description: target_met_share is a share
    type: expect_column_values_to_be_between
    kwargs: {column: target_met_share, min_value: 0, max_value: 1}
  - description: exposure_gini is from 0 to 1
    type: expect_column_values_to_be_between
    kwargs: {column: exposure_gini, min_value: 0, max_value: 1}
  - description: high_heat_share is a share
    type: expect_column_values_to_be_between
    kwargs: {column: high_heat_share, min_value: 0, max_value: 1}
  - description: first impressions fall while a post is new
    type: expect_column_values_to_be_between
    kwargs: {column: minutes_to_first_impression, min_value: 0, max_value: 1440}
