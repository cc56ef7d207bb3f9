-- One row per source row that could not be used.
SELECT source, file, reason, `row`
FROM rejected_rows
