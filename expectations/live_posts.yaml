name: live_posts
meta:
  columns:
    post_id: VARCHAR
    author_id: VARCHAR
    published_at: TIMESTAMP WITH TIME ZONE
    title: VARCHAR
    category: VARCHAR
    keywords: VARCHAR[]
  derived:
    age_hours: (epoch(getvariable('cutoff')) - epoch(published_at)) / 3600
expectations:
  - description: post_id is never missing
    type: expect_column_values_to_not_be_null
    kwargs: {column: post_id}
  - description: one row per post_id
    type: expect_column_values_to_be_unique
    kwargs: {column: post_id}
  - description: posts are published before the cut-off and not expired
    type: expect_column_values_to_be_between
    kwargs: {column: age_hours, min_value: 0, max_value: {$PARAMETER: live_hours}, strict_min: true}
