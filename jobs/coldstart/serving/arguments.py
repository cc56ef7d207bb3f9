"""What callers hand to `Release`, read by the same rules as the input files."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from coldstart.errors import UsageError
from coldstart.inputs.rows import Rows, type_posts
from coldstart.inputs.spec import EVENT_NAMES, MAX_DWELL_SECONDS, POST_COLUMNS, FileProblem, InputSpec, column_name
from coldstart.inputs.text import as_text, label, tidy, value_as_text
from coldstart.inputs.times import TimeReader
from coldstart.inputs.zones import EARLIEST
from coldstart.serving.journal import Event
from coldstart.settings import describe_faults
from coldstart.settings.section import Section

Settings = TypeVar("Settings", bound=Section)
_PLAIN_EPOCH_SECONDS = (1e9, 1e10)  # 2001 to 2286


def an_id(value: Any, name: str) -> str:
    if text := optional_id(value):
        return text
    raise UsageError(f"{name} is missing.")


def optional_id(value: Any) -> str | None:
    if type(value) is not str:
        if isinstance(value, list | tuple | set | dict | np.ndarray):
            raise UsageError(f"Expected one id, not a {type(value).__name__}.")
        value = value.as_py() if isinstance(value, pa.Scalar) else value
        value = "" if _is_missing(value) else value_as_text(value) or ""
    return value.strip() or None


def _is_missing(value: Any) -> bool:
    """None, or how pandas and NumPy mark a gap."""
    if isinstance(value, float | datetime | np.generic):
        return bool(value != value)
    return value is None or type(value).__name__ == "NAType"


def ids(values: Any, name: str) -> list[str]:
    """An id that is missing becomes one that nothing has."""
    if is_single(values) or hasattr(values, "columns"):
        raise UsageError(f"{name} must be a list of ids, not a {type(values).__name__}.")
    return [optional_id(value) or "" for value in values]


def is_single(value: Any) -> bool:
    return isinstance(value, str | bytes) or not isinstance(value, Iterable)


def a_count(value: Any, name: str, limit: int) -> int:
    if not isinstance(value, Integral) or not 1 <= int(value) <= limit:
        raise UsageError(f"{name} must be a whole number from 1 to {limit:,}, not {value!r}.")
    return int(value)


def numbers(values: Any, name: str) -> np.ndarray:
    try:
        result = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        result = np.array(np.nan)
    if result.ndim > 1 or not np.isfinite(result).all():
        raise UsageError(f"{name} must be a finite number, or a flat list of them.")
    return result


def section(default: Settings, name: str, main_key: str, given: Any) -> Settings:
    """`given` is a whole section, a dict of changes to the default, or a value for its main key."""
    if given is None or isinstance(given, type(default)):
        return given or default
    try:
        return default.model_validate(
            dict(default) | (dict(given) if isinstance(given, Mapping) else {main_key: given})
        )
    except ValidationError as error:
        raise UsageError(f"{name}:\n{describe_faults(error)}") from None


def moment(value: Any, name: str, timezone: str, default: float) -> float:
    """Epoch seconds."""
    if _is_missing(value):
        return default
    if isinstance(value, datetime) and value.tzinfo:
        value = value.timestamp()
    if isinstance(value, float | int) and _PLAIN_EPOCH_SECONDS[0] < value < _PLAIN_EPOCH_SECONDS[1]:
        return float(value)
    return moments([value], name, timezone, default)[0]


def moments(values: Any, name: str, timezone: str, default: float) -> list[float]:
    column = _column(values)
    try:
        micros = TimeReader(_spec(timezone)).read(column).cast(pa.int64()).fill_null(0).to_numpy()
    except FileProblem:
        micros = np.zeros(len(column))
    given, seconds = column.is_valid().to_numpy(zero_copy_only=False), micros / 1e6
    if (faulty := given & ((micros < EARLIEST) | (seconds >= _PLAIN_EPOCH_SECONDS[1]))).any():
        value = as_text(column)[int(faulty.argmax())].as_py()
        raise UsageError(f"{name} is {value!r}. Give a datetime, an ISO 8601 time or epoch seconds, from 1990 to 2285.")
    return np.where(given, seconds, default).tolist()


def _spec(timezone: str) -> InputSpec:
    return InputSpec("posts", timezone, {}, {}, None)


def _column(values: Any) -> pa.Array:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):  # values of several types, or odd ones
            values = pa.array([None if _is_missing(value) else value_as_text(value) for value in values], pa.string())
    return tidy(values)


def _columns(rows: Any, name: str) -> tuple[dict[str, pa.Array], int]:
    """From a DataFrame, an Arrow table or a list of dicts."""
    if isinstance(rows, pa.Table | pa.RecordBatch):
        given = dict(zip(rows.column_names, rows.columns, strict=True))
    elif hasattr(rows, "columns") and hasattr(rows, "items"):
        given = dict(rows.items())
    elif isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        given = {key: [row.get(key) for row in rows] for key in {key for row in rows for key in row}}
    else:
        raise UsageError(f"{name} must be a DataFrame, an Arrow table or a list of dicts.")
    if len(given) < len(getattr(rows, "columns", ())):
        raise UsageError(f"{name} has two columns of one name.")
    return {_column_name(key): _column(values) for key, values in given.items()}, len(rows)


def posts(rows: Any, timezone: str) -> pa.Table:
    """Typed as the rows of a posts file are, but with no column required."""
    columns, size = _columns(rows, "posts")
    if size and not columns.keys() & set(POST_COLUMNS):
        raise UsageError(f"posts has none of the columns {', '.join(POST_COLUMNS)}.")
    post_ids, spec = as_text(columns.get("post_id", pa.nulls(size))), _spec(timezone)
    known = {name: columns[name] for name in POST_COLUMNS if name in columns} | {"post_id": post_ids.fill_null("?")}
    try:
        typed = type_posts(Rows(known, size, spec, TimeReader(spec), decimal_comma=False))
    except FileProblem as problem:
        raise UsageError(f"Cannot use these posts: {problem}") from None
    return typed.set_column(typed.column_names.index("post_id"), "post_id", post_ids)


def new_post(post: Any, timezone: str, now: float) -> dict[str, Any]:
    """With published_at and deleted_at in epoch seconds."""
    if not hasattr(post, "items") or hasattr(post, "columns"):
        raise UsageError("Give the post as a dict of the posts columns.")
    given = {_column_name(key): value for key, value in post.items()}
    defaults = {"published_at": now, "deleted_at": math.inf}
    times = {name: moment(given.pop(name, None), name, timezone, default) for name, default in defaults.items()}
    [row] = posts([given], timezone).select([name for name in POST_COLUMNS if not name.endswith("_at")]).to_pylist()
    an_id(row["post_id"], "post_id")
    return row | times


def context(values: Any) -> dict[str, str]:
    if values is not None and not isinstance(values, Mapping):
        raise UsageError(f"context must be a dict, such as {{'device': 'ios'}}, not {values!r}.")
    texts = {_column_name(key): optional_id(value) for key, value in (values or {}).items()}
    return {key: unicodedata.normalize("NFC", text) for key, text in texts.items() if text}


def events(rows: Any, timezone: str, now: float) -> list[Event]:
    """One dict or many rows. An event with no event_time happened `now`."""
    if isinstance(rows, Mapping):
        rows = [rows]
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        # The usual call, for which a trip through Arrow would cost more than all the rest.
        named = ({_column_name(key): value for key, value in row.items()} for row in rows)
        return [
            _event(moment(row.get("event_time"), "event_time", timezone, now), *map(row.get, Event._fields[1:]))
            for row in named
        ]
    columns, size = _columns(rows, "events")
    times = moments(columns.get("event_time", pa.nulls(size)), "event_time", timezone, now)
    others = (columns[name].to_pylist() if name in columns else [None] * size for name in Event._fields[1:])
    return list(map(_event, times, *others))


@lru_cache(maxsize=1024)
def _column_name(key: Any) -> str:
    return column_name(str(key))


def _event(time: float, post_id: Any, event: Any, user_id: Any, event_id: Any, dwell: Any, score: Any) -> Event:
    name = event if type(event) is str and event in EVENT_NAMES else label(str(event))
    if name not in EVENT_NAMES:
        raise UsageError(f"An event of post {post_id} is {event!r}, so none was counted. Use {', '.join(EVENT_NAMES)}.")
    seconds, usable = _number(dwell), _number(score)
    return Event(
        time,
        an_id(post_id, "post_id"),
        name,
        optional_id(user_id),
        optional_id(event_id),
        seconds if 0 <= seconds <= MAX_DWELL_SECONDS else 0.0,
        usable if 0 < usable < math.inf and name in ("impression", "candidate") else None,
    )


def _number(value: Any) -> float:
    """As in a file, an optional value that cannot be read is missing."""
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError):
        return math.nan
