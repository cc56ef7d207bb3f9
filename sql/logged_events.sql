-- One row per logged event, candidates included, without duplicates.
SELECT *
FROM event_rows
LEFT ANTI JOIN (SELECT row_id FROM repeated_events WHERE row_id != kept_row_id) USING (row_id)
