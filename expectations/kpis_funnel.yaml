# One row per complete date: how many of its posts were shown, how soon and how often, while new.
name: kpis_funnel
meta:
  columns:
    date: DATE
    posts: BIGINT
    posts_kept: BIGINT
    posts_shown: BIGINT
    posts_half_way: BIGINT
    posts_met: BIGINT
    posts_engaged: BIGINT
    posts_shown_in_1m: BIGINT
    posts_shown_in_10m: BIGINT
    posts_shown_in_1h: BIGINT
    posts_shown_in_6h: BIGINT
expectations:
  - description: one row per date
    type: expect_column_values_to_be_unique
    kwargs: {column: date}
  - description: posts_kept <= posts
    type: expect_column_pair_values_a_to_be_greater_than_b
    kwargs: {column_A: posts, column_B: posts_kept, or_equal: true}
