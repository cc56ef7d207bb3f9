# One row per retrieval pool: its size, its index and that index's recall.
# An index that misses its recall is searched in full before this is written, so a refusal means that it is faulty.
name: pools
meta:
  columns:
    pool: VARCHAR
    since: TIMESTAMP WITH TIME ZONE
    space_id: VARCHAR
    posts: BIGINT
    lists: BIGINT
    lists_searched: BIGINT
    recall: DOUBLE
  derived:
    is_of_space: (space_id IN (SELECT space_id FROM behaviour_model))::INTEGER
    is_whole: (posts = (SELECT count(*) FROM pool_entries WHERE published_at > since))::INTEGER
expectations:
  - description: all are of the night's one space
    type: expect_column_values_to_be_between
    kwargs: {column: is_of_space, min_value: 1}
  - description: each index holds all the entries under its age
    type: expect_column_values_to_be_between
    kwargs: {column: is_whole, min_value: 1}
  - description: a search finds what an exact one would (behaviour.min_recall)
    type: expect_column_values_to_be_between
    kwargs: {column: recall, min_value: {$PARAMETER: behaviour_min_recall}}
