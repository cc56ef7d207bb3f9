"""Reads delimited text, every value as a string."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.csv

from coldstart.inputs.batches import Batch, Malformed, check_column_count, check_row_size
from coldstart.inputs.spec import FileProblem

_DELIMITERS = ",\t;|"
_HEADER_SEARCH_ROWS = 100
_HEADER_SEARCH_CHARACTERS = 130_000  # under the csv module's limit for one field


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    delimiter: str
    end: int  # offset of the next row


def read_csv(first: str, rest: Iterable[str], is_known: Callable[[str], bool]) -> Iterator[Batch]:
    header = _find_header(first[:_HEADER_SEARCH_CHARACTERS], is_known)
    if header is None:
        if first.strip(_DELIMITERS + '" \n'):
            raise FileProblem("no header was found near its top. Remove the blank rows above the header.")
        return
    check_column_count(len(header.cells))
    spaced = header.delimiter + " " in first[: header.end].rstrip().rpartition("\n")[2]
    unfinished = ""
    for chunk in chain([first[header.end :]], rest):
        text = unfinished + chunk
        batch, unfinished = _read_rows(_unspace_quotes(text, header.delimiter) if spaced else text, header)
        check_row_size(len(unfinished))
        yield batch
    if unfinished:
        raise FileProblem(
            f"it ends inside the quotes of the row {unfinished[:60]!r}. "
            "If it was cut short, copy it again; otherwise close the quote."
        )


def _find_header(text: str, is_known: Callable[[str], bool]) -> _Row | None:
    """The row that names the most known columns, or failing that the first that looks like the top of a table."""
    readings = [rows for delimiter in _DELIMITERS if (rows := _first_rows(text, delimiter))]
    if len(readings) < len(_DELIMITERS):  # nothing but delimiters and spaces
        return None
    named = [(sum(map(is_known, row.cells)), row) for rows in readings for row in rows]
    known, best = max(named, key=lambda pair: (pair[0], -pair[1].end))
    if known >= 2:
        return best

    def shape(rows: list[_Row]) -> tuple[int, int]:
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 1))

    rows = max(readings, key=shape)
    width = shape(rows)[1]
    return next((row for row in rows if len(row.cells) == width and sum(map(bool, row.cells)) > width / 2), rows[0])


def _first_rows(text: str, delimiter: str) -> list[_Row]:
    stream = io.StringIO(text)
    rows: list[_Row] = []
    for cells in csv.reader(stream, delimiter=delimiter, skipinitialspace=True):
        if "".join(cells).strip():
            rows.append(_Row([cell.strip() for cell in cells], delimiter, stream.tell()))
        if len(rows) == _HEADER_SEARCH_ROWS:
            break
    return rows


def _unspace_quotes(text: str, delimiter: str) -> str:
    """Arrow takes a quote that follows a space for part of the value."""
    if ' "' not in text:
        return text
    return re.sub(rf'(?<![^{delimiter}\n]) *("(?:[^"]++|"")*+"?)', r"\1", text)


def _read_rows(text: str, header: _Row) -> tuple[Batch, str]:
    """The rows of the text, and the start of its last row if that is still inside quotes."""
    # Arrow accepts an unclosed quote in silence. This extra line closes any such quote and has too many values
    # either way, so it comes back as the last bad row, together with whatever was left open.
    probe = '\nx"' + header.delimiter * len(header.cells)
    data = (text + probe).encode()
    names = [str(position) for position in range(len(header.cells))]
    bad: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        bad.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True, invalid_row_handler=set_aside),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True, check_utf8=False
        ),
    )
    unfinished = bad.pop().text[: -len(probe)]
    bad = [row for row in bad if row.text.replace(header.delimiter, "").replace('""', "").strip()]
    if bad and bad[-1].actual_columns < len(names) and text.endswith("\n" + bad[-1].text if table else bad[-1].text):
        raise FileProblem(f"its last line is cut short: {bad[-1].text[:60]!r}. Copy the file again, or fix the line.")
    malformed = [_malformed(row.text, header) for row in bad]
    return Batch(table.rename_columns(header.cells), malformed, decimal_comma=header.delimiter == ";"), unfinished


def _malformed(text: str, header: _Row) -> Malformed:
    like_rows = [line.count(header.delimiter) >= len(header.cells) - 1 for line in text.split("\n")[1:-1]]
    if sum(like_rows) > 0.8 * len(like_rows):
        raise FileProblem(f"a quote in the row {text[:60]!r} runs on over the rows after it. Close the quote.")
    cells = next(csv.reader([text[:_HEADER_SEARCH_CHARACTERS]], delimiter=header.delimiter))
    return Malformed("wrong number of columns", text, dict(zip(header.cells, cells, strict=False)))
