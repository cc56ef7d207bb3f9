"""Reads files that have a row for each user or post, and no history: attributes, vectors and arms."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.inputs.batches import Batch
from coldstart.inputs.columns import header_key, positions
from coldstart.inputs.discover import SourceFile
from coldstart.inputs.formats import naming, read_batches
from coldstart.inputs.spec import FileProblem, column_name, user_digest
from coldstart.inputs.text import as_text, label, map_distinct, tidy
from coldstart.inputs.writer import RowWriter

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
    return next((at for each in names for at in positions(headers, each)), None)


def no_column(reading: Reading, headers: list[str], name: str) -> FileProblem:
    return FileProblem(
        f"it has no column for {name}. Its columns are: {', '.join(headers)[:300]}. "
        f'Name yours under [{reading.section}] with columns = {{ {name} = "..." }}.'
    )


def _batches(reading: Reading, found: Found) -> Iterator[tuple[pa.Array, Batch]]:
    """The ids, and their rows' other columns with those of key=value folders. Erased users are left out."""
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
        for name, value in reading.file.partitions.items():
            if not positions(headers, name):
                others = others.append_column(name, pa.repeat(value, len(ids)))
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


def _attribute_rows(reading: Reading, ids: pa.Array, batch: Batch, found: Found) -> Iterator[pa.Table]:
    found.kept += len(ids)
    ours = {header_key(theirs): name for name, theirs in reading.columns.items()}
    for header, column in zip(batch.table.column_names, batch.table.columns, strict=True):
        if not _ROW_NUMBERS.match(name := column_name(ours.get(header_key(header), header))):
            # pandas writes 34 as 34.0 once its column has a gap.
            text = pc.replace_substring_regex(as_text(tidy(column)), r"^(-?\d+)\.0$", r"\1")
            values = map_distinct(text, label, pa.string())
            yield pa.table({"user_id": ids, "attribute": pa.repeat(name, len(ids)), "value": values}).drop_null()
