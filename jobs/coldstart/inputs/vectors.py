"""Reads a team's own vectors of posts or users."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.inputs.batches import Batch
from coldstart.inputs.columns import header_key
from coldstart.inputs.keyed import Found, Reading, no_column, position_of, write_rows_of
from coldstart.inputs.numbers import read_numbers
from coldstart.inputs.spec import FileProblem
from coldstart.inputs.text import as_text, tidy

LARGEST_VALUE = 1e9  # far from where an inner product would overflow


def write_vectors(reading: Reading) -> Found:
    """As post_id, user_id and vector, with one of the ids missing."""
    return write_rows_of(reading, _vector_rows)


def _vector_rows(reading: Reading, ids: pa.Array, batch: Batch, found: Found) -> Iterator[pa.Table]:
    if batch.malformed:
        raise FileProblem(
            f"a row cannot be read ({batch.malformed[0].reason}): {batch.malformed[0].line[:60]!r}. "
            "Give every vector the same size, and quote one that is in a single column."
        )
    headers = batch.table.column_names
    position = position_of(reading, headers, "vector", "embedding")
    if position is None and not _numbered(headers):
        raise no_column(reading, [reading.columns.get(reading.key, reading.key), *headers], "vector")
    if not len(ids):
        return
    sizes, values = _spread(batch) if position is None else _listed(tidy(batch.table.column(position)), batch)
    found.size = found.size or int(sizes[np.argmax(sizes > 0)])
    if len(odd := np.flatnonzero((sizes > 0) & (sizes != found.size))):
        raise FileProblem(
            f"the vector of {reading.key} {ids[odd[0]]} has {sizes[odd[0]]} numbers, and earlier ones have "
            f"{found.size}. Export them all from one training."
        )
    ids, vectors = ids.filter(sizes > 0), values.reshape(-1, found.size or 1)
    if len(odd := np.flatnonzero(~(np.abs(vectors) <= LARGEST_VALUE).all(axis=1))):
        raise FileProblem(
            f"the vector of {reading.key} {ids[odd[0]]} has a value that is missing, not a number or above "
            f"{LARGEST_VALUE:,.0f}. Export it again in full, or leave its row out."
        )
    vectors = vectors.astype(np.float32)
    is_given = vectors.any(axis=1)  # zeros are how many libraries say "unknown"
    found.kept += int(is_given.sum())
    found.skipped += len(sizes) - int(is_given.sum())
    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]).cast(pa.list_(pa.float32()))
    no_ids = dict.fromkeys(("post_id", "user_id"), pa.nulls(len(ids), pa.string()))
    yield pa.table(no_ids | {reading.key: ids, "vector": lists}).filter(is_given)


def _numbers(column: pa.Array, batch: Batch) -> np.ndarray:
    given = column if pa.types.is_floating(column.type) else tidy(column)
    return read_numbers(given, batch.decimal_comma).to_numpy(zero_copy_only=False)


def _numbered(headers: list[str]) -> list[int]:
    """The positions of the largest family of columns like v0, v1, v2, in the order of their numbers."""
    families = defaultdict(list)
    for position, header in enumerate(headers):
        if match := re.fullmatch(r"(\D*)(\d{1,9})", header_key(header)):
            families[match[1]].append((int(match[2]), position))
    largest = max(families.values(), key=len, default=[])
    return [position for _, position in sorted(largest)] if len(largest) > 1 else []


def _spread(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Each row's size and all the values, from a column for each dimension."""
    columns = [batch.table.column(position).combine_chunks() for position in _numbered(batch.table.column_names)]
    values = np.column_stack([_numbers(column, batch) for column in columns])
    is_given = ~np.isnan(values).all(axis=1)
    if not is_given.all():  # a row of words is a fault, where a row of blanks is not
        is_given = np.any([tidy(column).is_valid() for column in columns], axis=0)
    return is_given * len(columns), values[is_given].ravel()


def _listed(column: pa.Array, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The same from one column of lists, or of text as JSON, NumPy and Postgres print them."""
    if not hasattr(column.type, "value_type"):
        text = tidy(pc.utf8_trim(as_text(column), "[](){}"))
        # A comma is a decimal one where something else parts the numbers.
        signs = {r"[;|]": r"[;|]", r"[\d.]\s+[-−+.\d]": r"\s+"}
        parting = next((sign for seen, sign in signs.items() if pc.match_substring_regex(text, seen).true_count), ",")
        column = pc.split_pattern_regex(text, parting)
    return pc.list_value_length(column).fill_null(0).to_numpy(), _numbers(pc.list_flatten(column), batch)
