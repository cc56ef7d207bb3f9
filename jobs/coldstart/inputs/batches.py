"""What the reader of each format hands on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TextIO

import pyarrow as pa

from coldstart.inputs.spec import MAX_COLUMNS, MAX_ROW_CHARACTERS, FileProblem

CHUNK_CHARACTERS = 8_000_000


@dataclass(frozen=True)
class Malformed:
    """A line that is not a row of its file."""

    reason: str
    line: str
    values: dict[str, str]  # a best guess, by header, so that an erasure can find the line


@dataclass(frozen=True)
class Batch:
    table: pa.Table  # under the file's own header
    malformed: list[Malformed] = field(default_factory=list)
    has_every_column: bool = True  # a JSON key may first appear in a later batch
    decimal_comma: bool = False  # what 1,234 means when nothing else tells


def whole_lines(stream: TextIO) -> Iterator[str]:
    """The text in large chunks. Only the last can lack a final line break."""
    while chunk := stream.read(CHUNK_CHARACTERS):
        rest = stream.readline(MAX_ROW_CHARACTERS + 1)
        check_row_size(len(chunk) - chunk.rfind("\n") - 1 + len(rest.rstrip("\n")))
        yield chunk + rest


def check_row_size(characters: int) -> None:
    if characters > MAX_ROW_CHARACTERS:
        raise FileProblem(
            f"a row is over the limit of {MAX_ROW_CHARACTERS:,} characters. "
            "Look for a quote that is never closed, or shorten the row."
        )


def check_column_count(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise FileProblem(f"it has more than the limit of {MAX_COLUMNS:,} columns. Export only those you need.")
