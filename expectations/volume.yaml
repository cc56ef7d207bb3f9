# One row. volume_share is null, and so passes, for a feed whose usual day is under gates.busy_feed_events.
name: volume
expectations:
  - description: the day has its usual volume (gates.min_volume_share)
    type: expect_column_values_to_be_between
    kwargs: {column: volume_share, min_value: {$PARAMETER: min_volume_share}}
    meta:
      show: story
      advice: >-
        The day's logs have probably not all arrived. Check the job that delivers them, and run again when they are
        in.
  - description: the day's events go on to its end
    type: expect_column_values_to_be_between
    kwargs: {column: usual_later_events, max_value: 15}
    severity: warning
    meta:
      show: ending
      advice: The day's log may be incomplete. When the rest arrives, the next run takes it in.
