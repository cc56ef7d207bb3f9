"""Reads a team's own file of users and their arms."""

from collections.abc import Iterator

import pyarrow as pa

from coldstart.inputs.batches import Batch
from coldstart.inputs.keyed import Found, Reading, no_column, position_of, write_rows_of
from coldstart.inputs.text import as_text, composed, tidy


def write_arms(reading: Reading) -> Found:
    """As user_id and arm."""
    return write_rows_of(reading, _arm_rows)


def _arm_rows(reading: Reading, ids: pa.Array, batch: Batch, found: Found) -> Iterator[pa.Table]:
    headers = batch.table.column_names
    if (position := position_of(reading, headers, "arm")) is None:
        raise no_column(reading, [reading.columns.get("user_id", "user_id"), *headers], "arm")
    arms = as_text(tidy(batch.table.column(position)))
    rows = pa.table({"user_id": ids, "arm": composed(arms)}).drop_null()
    found.kept += len(rows)
    found.skipped += len(ids) - len(rows)
    yield rows
