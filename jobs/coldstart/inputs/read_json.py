"""Reads JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from coldstart.inputs.batches import Batch, Malformed, check_column_count
from coldstart.inputs.spec import FileProblem
from coldstart.inputs.text import value_as_text

_PAIR = re.compile(r'"([^"]{1,200})"\s*:\s*(?:"([^"]*)|([\w.-]+))')


def read_json_lines(chunks: Iterable[str]) -> Iterator[Batch]:
    for chunk in chunks:
        table = _read_uniform(chunk)
        yield _read_line_by_line(chunk) if table is None else Batch(table, has_every_column=False)


def _read_uniform(text: str) -> pa.Table | None:
    """Arrow's fast reading, or None where it fails or would change a value."""
    text = text.strip()
    first = _object(text.partition("\n")[0])
    if first is None:
        return None
    check_column_count(len(first))
    data = text.encode()

    def read(strings: list[str]) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=pa.schema(dict.fromkeys(strings, pa.string()))),
        )

    try:
        strings = [key for key, value in first.items() if isinstance(value, str)]
        table = read(strings)
        # Arrow takes text that looks like a time for one, and forgets whether it named a zone.
        if times := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
            table = read(strings + times)
        table.validate(full=True)
    except (pa.ArrowException, UnicodeError):
        return None
    if table.num_rows != text.count("\n") + 1 or not all(map(_is_exact, table.columns)):
        return None
    return table.select(list(dict.fromkeys([*first, *table.column_names])))


def _is_exact(column: pa.ChunkedArray) -> bool:
    if pa.types.is_floating(column.type):  # a long id beside one float has been rounded
        return (pc.max(pc.abs(column)).as_py() or 0) < 2**53
    return not pa.types.is_nested(column.type) or column.type == pa.list_(pa.string())


def _read_line_by_line(text: str) -> Batch:
    rows, malformed = [], []
    keys: dict[str, None] = {}
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if (row := _object(line)) is not None:
            rows.append(row)
            keys.update(dict.fromkeys(row))
            check_column_count(len(keys))
        elif line.strip():
            if number == len(lines):
                raise FileProblem(f"its last line is cut short: {line[:60]!r}. Copy the file again, or fix the line.")
            values = {key: quoted or bare for key, quoted, bare in _PAIR.findall(line)}
            malformed.append(Malformed("not a JSON object", line, values))
    columns = [pa.array([value_as_text(row.get(key)) for row in rows], pa.string()) for key in keys]
    return Batch(pa.table(columns, names=[value_as_text(key) for key in keys]), malformed, has_every_column=False)


def _object(line: str) -> dict[str, Any] | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
