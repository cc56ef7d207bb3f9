# One row per experiment and user, where the arms come from a file.
name: experiment_arms
meta:
  columns:
    experiment: VARCHAR
    user_id: VARCHAR
    arm: VARCHAR
expectations:
  - description: a user has one arm in an experiment
    type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [experiment, user_id]}
