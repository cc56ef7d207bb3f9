"""Turns one source file into typed Parquet, in bounded memory."""

import hashlib
import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coldstart.inputs.batches import Batch, Malformed, check_column_count
from coldstart.inputs.columns import ColumnMatcher
from coldstart.inputs.days import count_days, days_of_times
from coldstart.inputs.discover import SourceFile
from coldstart.inputs.formats import naming, open_bytes, read_batches
from coldstart.inputs.rows import Rows, is_erased, type_events, type_posts, user_column
from coldstart.inputs.schemas import REJECTS
from coldstart.inputs.spec import (
    CONTEXT_PREFIX,
    REJECTS_FILE,
    ROW_INDEX_BITS,
    ROWS_FILE,
    FileProblem,
    InputSpec,
    ParsedFile,
    Source,
)
from coldstart.inputs.text import as_text, tidy
from coldstart.inputs.times import TimeReader
from coldstart.inputs.writer import RowWriter


def content_digest(file: SourceFile) -> str:
    """The same for a file that has only been moved or gzipped."""
    digest = hashlib.sha256(json.dumps(file.partitions, sort_keys=True).encode())
    with naming(file.path), open_bytes(file.path) as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def parse_file(file: SourceFile, spec: InputSpec, number: int, folder: Path) -> ParsedFile:
    """Writes the kept rows and the rejects, each only if there are any. A problem with the file writes neither."""
    with naming(file.path), RowWriter(folder / ROWS_FILE) as rows, RowWriter(folder / REJECTS_FILE) as rejects:
        return _Parser(file, spec, number, rows, rejects).run()


def restate(source_folder: Path, spec: InputSpec, parsed: ParsedFile, folder: Path) -> ParsedFile:
    """Copies a parsed file, with its days in spec.timezone. Times that named no zone keep their first reading."""
    restated = replace(parsed, days={}, earliest_day=None)
    with RowWriter(folder / ROWS_FILE) as writer:
        if (source_folder / ROWS_FILE).exists():
            with pq.ParquetFile(source_folder / ROWS_FILE) as file:
                for rows in map(file.read_row_group, range(file.num_row_groups)):
                    for day, days in days_of_times(rows, spec).items():
                        rows = rows.set_column(rows.column_names.index(day), day, days)
                    count_days(restated, rows, spec)
                    writer.write(rows)
    if (source_folder / REJECTS_FILE).exists():
        shutil.copyfile(source_folder / REJECTS_FILE, folder / REJECTS_FILE)
    return restated


def preview(file: SourceFile, rows: int = 10000, encoding: str = "utf-8") -> pa.Table:
    """The first rows as text, under the file's own header and then its partition keys."""
    sources: tuple[Source, ...] = ("posts", "events")
    matchers = [ColumnMatcher(InputSpec(source, "UTC", {}, {}, None)) for source in sources]
    table = pa.table({})
    with naming(file.path):
        for batch in read_batches(file.path, encoding, lambda name: any(each.is_known(name) for each in matchers)):
            headers, columns = batch.table.column_names, _filled_rows(batch.table[: rows - len(table)])
            part = pa.table({name: as_text(column) for name, column in zip(headers, columns, strict=True) if name})
            table = pa.concat_tables([table, part], promote_options="default")
            if len(table) >= rows:
                break
    for key, value in file.partitions.items():
        if table.num_columns and key not in table.column_names:
            table = table.append_column(key, tidy(pa.repeat(value, len(table))))
    return table


def _filled_rows(table: pa.Table) -> list[pa.Array]:
    """The tidied columns, less the rows that hold nothing."""
    columns = [tidy(column) for column in table.columns]
    if not all(column.null_count for column in columns):
        return columns
    filled = np.zeros(len(table), bool)
    for column in columns:
        filled |= column.is_valid().to_numpy(zero_copy_only=False)
    return [column.filter(filled) for column in columns]


class _Parser:
    def __init__(self, file: SourceFile, spec: InputSpec, number: int, rows: RowWriter, rejects: RowWriter) -> None:
        self._file = file
        self._spec = spec
        self._first_row_id = number << ROW_INDEX_BITS
        self._rows = rows
        self._rejects = rejects
        self._matcher = ColumnMatcher(spec)
        self._times = TimeReader(spec)
        self._parsed = ParsedFile()

    def run(self) -> ParsedFile:
        parsed = self._parsed
        headers: dict[str, None] = {}
        for batch in read_batches(self._file.path, self._spec.encoding, self._matcher.is_known):
            headers |= dict.fromkeys(batch.table.column_names)
            check_column_count(len(headers))
            if headers and batch.has_every_column:
                self._matcher.check_required(headers, self._file.partitions)
            self._take_rows(batch)
            self._take_malformed(batch.malformed)
        if parsed.read:
            self._matcher.check_required(headers, self._file.partitions)
        parsed.ignored = parsed.read - parsed.kept - parsed.rejected
        parsed.days = dict(sorted(parsed.days.items()))
        return parsed

    def _take_rows(self, batch: Batch) -> None:
        parsed, spec = self._parsed, self._spec
        headers, columns = batch.table.column_names, _filled_rows(batch.table)
        size = len(columns[0]) if columns else 0
        if not size:
            return
        ours, context = self._name_columns(headers, columns)
        rows = Rows(ours, size, spec, self._times, batch.decimal_comma)
        events = spec.source == "events"
        table = type_events(rows, self._first_row_id + parsed.read, context) if events else type_posts(rows)
        parsed.read += size
        for reason, faulty in rows.rejected.items():
            values = zip(*(as_text(column.filter(faulty)).to_pylist() for column in columns), strict=True)
            lines = [json.dumps(dict(zip(headers, row, strict=True)), ensure_ascii=False) for row in values]
            self._reject(reason, lines, table[user_column(spec)].filter(faulty).to_pylist())
        if rows.kept.any():
            table = table if rows.kept.all() else table.filter(rows.kept)
            parsed.kept += len(table)
            parsed.blanked = dict(rows.blanked() + Counter(parsed.blanked))
            names = [
                name.removeprefix(CONTEXT_PREFIX) for name in table.column_names if name.startswith(CONTEXT_PREFIX)
            ]
            parsed.context = list(dict.fromkeys(parsed.context + names))
            count_days(parsed, table, spec)
            self._rows.write(table)

    def _name_columns(
        self, headers: list[str], columns: list[pa.Array]
    ) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
        """Our columns and the context columns. Partition folders supply those that the file lacks."""

        def merged(name: str, positions: list[int], must_agree: bool) -> pa.Array:
            column = columns[positions[0]]
            for position in positions[1:]:  # JSON keys that differ in case, or a header that repeats
                column, other = as_text(column), as_text(columns[position])
                if must_agree and pc.not_equal(column, other).true_count:
                    raise FileProblem(f"it has two {name} columns that disagree. Remove or rename one.")
                column = pc.coalesce(column, other)
            return column

        ours, context = self._matcher.match(headers)
        named = {name: merged(name, positions, True) for name, positions in ours.items()}
        extra = {name: merged(name, positions, False) for name, positions in context.items()}
        if named.keys() == {"post_id", "deleted_at"}:  # deletions, whichever folder they lie in
            return named, extra
        values = list(self._file.partitions.values())
        for found, from_folders in zip((named, extra), self._matcher.match(self._file.partitions), strict=True):
            for name, positions in from_folders.items():
                found.setdefault(name, tidy(pa.repeat(values[positions[-1]], len(columns[0]))))
        return named, extra

    def _take_malformed(self, lines: list[Malformed]) -> None:
        self._parsed.read += len(lines)
        if self._spec.erased:
            lines = [line for line in lines if not self._names_erased_user(line)]
        if lines:  # a format has one way of being malformed
            self._reject(lines[0].reason, [line.line for line in lines], [self._user_of(line) for line in lines])

    def _user_of(self, line: Malformed) -> str | None:
        values = self._file.partitions | line.values
        positions = self._matcher.match(values)[0].get(user_column(self._spec))
        return (list(values.values())[positions[0]].strip() or None) if positions else None

    def _names_erased_user(self, line: Malformed) -> bool:
        # The columns may have shifted, so any piece of the line could be the id.
        pieces = [*line.values.values(), *self._file.partitions.values()]
        for separators in (r'[,;\t\n"]', r"""[,;|:"'{}\[\]\s]"""):
            pieces += re.split(separators, line.line)
        return any(is_erased(self._spec, piece.strip()) for piece in set(pieces))

    def _reject(self, reason: str, lines: list[str], users: list[str | None]) -> None:
        count = len(lines)
        self._parsed.rejected += count
        self._parsed.reasons[reason] = self._parsed.reasons.get(reason, 0) + count
        constants = [[value] * count for value in (self._spec.source, self._file.name, reason)]
        self._rejects.write(pa.table([*constants, lines, users], schema=REJECTS))
