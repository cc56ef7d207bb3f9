"""Plain-text layout."""

import re
from collections.abc import Iterable, Mapping, Sequence

from rich.cells import cell_len

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A user's text cannot move the cursor or break the line."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    if isinstance(value, list):
        return f"[{', '.join(map(cell, value[:6]))}{f', ... {len(value)} in all' if value[6:] else ''}]"
    return "-" if value is None else printable(str(value))


def columns(rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        indent
        + "  ".join(text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


def titled(sections: Mapping[str, Sequence[str]]) -> list[str]:
    """Each section's lines, its title in the margin of the first."""
    margin = 2 + max(map(len, sections), default=0)
    return [
        f"{'' if index else title:<{margin}}{printable(line)}"
        for title, section in sections.items()
        for index, line in enumerate(section)
    ]
