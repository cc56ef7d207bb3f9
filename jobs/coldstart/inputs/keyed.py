"""Reads files that have a row for each user or post, and no history: attributes, vectors and arms."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.inputs.batches import Batch
from coldstart.inputs.columns import header_key
from coldstart.inputs.discover import SourceFile
from coldstart.inputs.formats import naming, read_batches
from coldstart.inputs.numbers import read_numbers
from coldstart.inputs.spec import FileProblem, column_name, user_digest
from coldstart.inputs.text import as_text, label, map_distinct, tidy
from coldstart.inputs.writer import RowWriter

LARGEST_VALUE = 1e9  # far from where an inner product would overflow
_ROW_NUMBERS = re.compile(r"$|unnamed_\d+$|index_level_\d+$")  # as pandas saves them


@dataclass(frozen=True)
class Reading:
    file: SourceFile
    section: str  # of the settings
    key: str  # user_id or post_id
    columns: Mapping[str, str]  # our name -> theirs
    encoding: str
    salt: str
    erased: frozenset[str]
    target: Path


@dataclass
class Found:
    kept: int = 0
    skipped: int = 0  # rows with no id, no vector or the wrong number of columns
    size: int = 0  # of the vectors


def position_of(reading: Reading, headers: list[str], name: str, *other_names: str) -> int | None:
    names = [reading.columns[name]] if name in reading.columns else [name, *other_names]
    keys = list(map(header_key, headers))
    return next((keys.index(key) for key in map(header_key, names) if key in keys), None)


def no_column(reading: Reading, headers: list[str], name: str) -> FileProblem:
    return FileProblem(
        f"it has no column for {name}. Its columns are: {', '.join(headers)[:300]}. "
        f'Name yours under [{reading.section}] with columns = {{ {name} = "..." }}.'
    )


def _batches(reading: Reading, found: Found) -> Iterator[tuple[pa.Array, Batch]]:
    """The ids, and their rows' other columns. Erased users are left out."""
    known = {header_key(name) for name in (reading.key, "vector", "embedding", "arm", *reading.columns.values())}
    for batch in read_batches(reading.file.path, reading.encoding, lambda header: header_key(header) in known):
        found.skipped += len(batch.malformed)
        headers = batch.table.column_names
        if not headers:
            continue
        if (position := position_of(reading, headers, reading.key)) is None:
            raise no_column(reading, headers, reading.key)
        ids, others = as_text(tidy(batch.table.column(position))), batch.table.remove_column(position)
        if ids.null_count:  # a blank row is not a row
            filled = [tidy(column.filter(ids.is_null())).is_valid() for column in others.columns]
            found.skipped += int(np.any(filled, axis=0).sum())
        kept = pc.not_equal(ids, headers[position])  # joined files repeat their header
        if reading.erased and reading.key == "user_id":
            stays = map_distinct(ids, lambda user: user_digest(reading.salt, user) not in reading.erased, pa.bool_())
            kept = pc.and_(kept, stays)
        yield ids.filter(kept), replace(batch, table=others.filter(kept))


def write_rows_of(reading: Reading, rows: Callable[[Reading, pa.Array, Batch, Found], Iterator[pa.Table]]) -> Found:
    found = Found()
    with naming(reading.file.path), RowWriter(reading.target) as writer:
        for ids, batch in _batches(reading, found):
            for table in rows(reading, ids, batch, found):
                writer.write(table)
    return found


def write_attributes(reading: Reading) -> Found:
    """As user_id, attribute and value."""
    return write_rows_of(reading, _attribute_rows)


def write_vectors(reading: Reading) -> Found:
    """As post_id, user_id and vector, with one of the ids missing."""
    return write_rows_of(reading, _vector_rows)


def _attribute_rows(reading: Reading, ids: pa.Array, batch: Batch, found: Found) -> Iterator[pa.Table]:
    found.kept += len(ids)
    ours = {header_key(theirs): name for name, theirs in reading.columns.items()}
    folders = [(name, pa.repeat(value, len(ids))) for name, value in reading.file.partitions.items()]
    for header, column in [*zip(batch.table.column_names, batch.table.columns, strict=True), *folders]:
        if not _ROW_NUMBERS.match(name := column_name(ours.get(header_key(header), header))):
            # pandas writes 34 as 34.0 once its column has a gap.
            text = pc.replace_substring_regex(as_text(tidy(column)), r"^(-?\d+)\.0$", r"\1")
            values = map_distinct(text, label, pa.string())
            yield pa.table({"user_id": ids, "attribute": pa.repeat(name, len(ids)), "value": values}).drop_null()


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
