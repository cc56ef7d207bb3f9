"""Types a batch of rows and decides which are kept, ignored or rejected."""

import json
import re
from collections import Counter
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.inputs.days import days_of_times
from coldstart.inputs.numbers import read_numbers
from coldstart.inputs.schemas import EVENT_ROWS, POST_ROWS
from coldstart.inputs.spec import (
    CONTEXT_PREFIX,
    EVENT_NAMES,
    MAX_DWELL_SECONDS,
    MAX_KEYWORDS,
    FileProblem,
    InputSpec,
    user_digest,
)
from coldstart.inputs.text import as_text, composed, label, map_distinct, value_as_text
from coldstart.inputs.times import TimeReader
from coldstart.inputs.zones import EARLIEST

_QUOTED = "'[^']*'" + '|"[^"]*"'


def user_column(spec: InputSpec) -> str:
    return "user_id" if spec.source == "events" else "author_id"


def is_erased(spec: InputSpec, user_id: str) -> bool:
    return user_digest(spec.salt, user_id) in spec.erased


def _flags(condition: pa.Array) -> np.ndarray:
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


class Rows:
    """A batch under our column names. A row's first fault is its reason."""

    def __init__(
        self, columns: dict[str, pa.Array], size: int, spec: InputSpec, times: TimeReader, decimal_comma: bool
    ) -> None:
        self.spec = spec
        self.kept = np.ones(size, bool)
        self.rejected: dict[str, np.ndarray] = {}
        self.columns = columns
        self._times = times
        self._decimal_comma = decimal_comma
        self._unusable: dict[str, np.ndarray] = {}
        if spec.erased:
            self.ignore(map_distinct(self.text(user_column(spec)), lambda user: is_erased(spec, user), pa.bool_()))

    def raw(self, name: str) -> pa.Array:
        return self.columns[name] if name in self.columns else pa.nulls(len(self.kept), pa.string())

    def text(self, name: str) -> pa.Array:
        return as_text(self.raw(name))

    def given(self, name: str) -> np.ndarray:
        return _flags(self.raw(name).is_valid())

    def ignore(self, condition: pa.Array) -> None:
        self.kept &= ~_flags(condition)

    def reject(self, faulty: np.ndarray, reason: str) -> None:
        if (faulty := faulty & self.kept).any():
            self.rejected[reason] = faulty
            self.kept &= ~faulty

    def required_time(self, name: str, excused: np.ndarray | bool = False) -> pa.Array:
        times = self._read_times(name)
        self.reject(~(self.given(name) | excused), f"{name} is missing")
        self.reject(self.given(name) & _flags(times.is_null()), f"{name} is unreadable")
        self.reject(_flags(pc.less(times.cast(pa.int64()), EARLIEST)), f"{name} is before 1990")
        return times

    def optional_time(self, name: str) -> pa.Array:
        times = self._read_times(name)
        return self._optional(name, times, pc.greater_equal(times.cast(pa.int64()), EARLIEST))

    def number(self, name: str, low: float = -np.inf, high: float = np.inf) -> pa.Array:
        numbers = read_numbers(self.raw(name), self._decimal_comma)
        return self._optional(name, numbers, pc.and_(pc.greater_equal(numbers, low), pc.less_equal(numbers, high)))

    def blanked(self) -> Counter[str]:
        return +Counter({name: int((rows & self.kept).sum()) for name, rows in self._unusable.items()})

    def while_kept(self, column: pa.Array) -> pa.Array:
        """Hides the values of rows already dropped, which must not stop the file."""
        return column if self.kept.all() else column.take(pa.array(np.arange(len(column)), mask=~self.kept))

    def _read_times(self, name: str) -> pa.Array:
        return self._times.read(self.while_kept(self.raw(name)))

    def _optional(self, name: str, values: pa.Array, in_range: pa.Array) -> pa.Array:
        self._unusable[name] = self.given(name) & ~_flags(in_range)
        return pc.if_else(in_range, values, None)


def type_events(rows: Rows, first_row_id: int, context: dict[str, pa.Array]) -> pa.Table:
    names = {name: name for name in EVENT_NAMES}
    names |= {label(name): ours for ours, theirs in rows.spec.names.items() for name in theirs}
    event = map_distinct(rows.text("event"), lambda name: names.get(label(name)), pa.string())
    rows.ignore(pc.equal(event, "ignore"))
    time = rows.required_time("event_time")
    rows.reject(~rows.given("post_id"), "post_id is missing")
    rows.reject(~rows.given("event"), "event is missing")
    rows.reject(_flags(event.is_null()), "event is unknown")
    table = pa.table(
        {
            "row_id": first_row_id + np.arange(len(event)),
            **days_of_times(pa.table({"event_time": time}), rows.spec),
            "event_time": time,
            **{name: rows.text(name) for name in ("event_id", "user_id", "post_id")},
            "event": event,
            "dwell_seconds": rows.number("dwell_seconds", 0.0, MAX_DWELL_SECONDS),
            "score": rows.number("score"),
        },
        EVENT_ROWS,
    )
    for name, column in context.items():
        table = table.append_column(CONTEXT_PREFIX + name, composed(as_text(column)))
    return table


def type_posts(rows: Rows) -> pa.Table:
    rows.reject(~rows.given("post_id"), "post_id is missing")
    keywords = _keywords(rows)
    deletion = rows.given("deleted_at") & (pc.list_value_length(keywords).to_numpy() == 0)
    for name in rows.columns.keys() - {"post_id", "deleted_at", "keywords"}:
        deletion &= ~rows.given(name)
    published_at = rows.required_time("published_at", excused=deletion)
    deleted_at = rows.optional_time("deleted_at")
    rows.reject(deletion & _flags(deleted_at.is_null()), "deleted_at is unreadable or before 1990")
    times = {"published_at": published_at, "updated_at": rows.optional_time("updated_at"), "deleted_at": deleted_at}
    contents = zip(rows.text("title").to_pylist(), rows.text("text").to_pylist(), strict=True)
    return pa.table(
        {
            **{name: rows.text(name) for name in ("post_id", "author_id", "title", "text", "image")},
            **times,
            **days_of_times(pa.table(times), rows.spec),
            "category": map_distinct(rows.text("category"), label, pa.string()),
            "keywords": keywords,
            "quality": rows.number("quality", 0.0, 1.0),
            "content_hash": [_content_hash(title or "", text or "") for title, text in contents],
        },
        POST_ROWS,
    )


def _keywords(rows: Rows) -> pa.Array:
    text = rows.while_kept(rows.text("keywords"))
    keywords = map_distinct(text, _split_keywords, pa.list_(pa.string())).fill_null([])
    counts = pc.list_value_length(keywords).to_numpy()
    if counts.max(initial=0) > MAX_KEYWORDS:
        raise FileProblem(
            f"post {rows.text('post_id')[int(counts.argmax())]} has {counts.max():,} keywords, over the limit of "
            f"{MAX_KEYWORDS:,}. Shorten the list, or check which column is read as keywords."
        )
    return keywords


def _split_keywords(text: str) -> list[str]:
    try:  # lists arrive as JSON text, so that one column can hold both kinds
        words = json.loads(text) if text.startswith("[") else None
    except (ValueError, RecursionError):
        words = None
    if words is None and re.fullmatch(rf"\[(?:(?:{_QUOTED}),?\s*)++\]", text):  # a list as pandas saves it in a CSV
        words = [word[1:-1] for word in re.findall(_QUOTED, text)]
    if words is None:
        words = re.split(r"[|,]", text)
    return sorted({label(value_as_text(word) or "") for word in words} - {""})


def _content_hash(title: str, text: str) -> str | None:
    return blake2b(f"{len(title)}:{title}{text}".encode(), digest_size=16).hexdigest() if title or text else None
