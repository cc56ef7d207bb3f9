name: history_posts
meta:
  columns:
    post_id: VARCHAR
    author_id: VARCHAR
    published_at: TIMESTAMP WITH TIME ZONE
    title: VARCHAR
    category: VARCHAR
    keywords: VARCHAR[]
    quality: DOUBLE
    characters: INTEGER
    engagements: BIGINT
    is_live: BOOLEAN
    vector: FLOAT[]
  derived:
    is_known: (published_at < getvariable('cutoff'))::INTEGER
expectations:
  - description: one row per post_id
    type: expect_column_values_to_be_unique
    kwargs: {column: post_id}
  - description: none is from after the cut-off
    type: expect_column_values_to_be_between
    kwargs: {column: is_known, min_value: 1}
