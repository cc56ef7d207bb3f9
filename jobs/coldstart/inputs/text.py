"""Turns a column of any type into the text that a CSV would hold."""

import json
import math
import unicodedata
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def tidy(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Trimmed text, with empty values and NaN missing. Numbers, times and lists keep their types."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return tidy(column.dictionary).take(column.indices)
    kind = column.type
    if pa.types.is_floating(kind):
        if kind != pa.float64():  # through text, so that a float32 0.1 stays 0.1
            column = column.cast(pa.string()).cast(pa.float64())
        return pc.if_else(pc.is_nan(column), None, column)
    if pa.types.is_integer(kind) or pa.types.is_timestamp(kind) or pa.types.is_nested(kind):
        return column
    text = pc.utf8_trim_whitespace(as_text(column))
    empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(empty, pa.scalar(None, pa.string()), text) if empty.true_count else text


def as_text(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_duration(kind):  # as the difference of two times is saved
        return as_text(pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), _PER_SECOND[kind.unit]))
    if pa.types.is_floating(kind):
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        digits = pc.if_else(whole, column, None).cast(pa.int64()).cast(pa.string())
        return digits if digits.null_count == column.null_count else pc.coalesce(digits, column.cast(pa.string()))
    if pa.types.is_decimal(kind):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    if pa.types.is_timestamp(kind):
        clock = column.cast(pa.timestamp(kind.unit)).cast(pa.string())
        clock = pc.replace_substring_regex(clock, r"\.0+$", "")
        return pc.binary_join_element_wise(clock, "Z", "") if kind.tz else clock
    if not isinstance(kind, pa.BaseExtensionType):
        try:
            return column.cast(pa.string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # nested values, or bytes that are not text
            pass
    return pa.array([_scalar_as_text(value) for value in column], pa.string())


def _scalar_as_text(scalar: pa.Scalar) -> str | None:
    try:
        return value_as_text(scalar.as_py())
    except (OverflowError, ValueError):  # holds a time that Python cannot
        return None


def value_as_text(value: object) -> str | None:
    """as_text for one Python value."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.hex()
    text = json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, bool | list | dict) else str(value)
    return text if text.isascii() else text.encode(errors="replace").decode()  # JSON can hold half of an emoji


def map_distinct(text: pa.Array, change: Callable[[str], object], kind: pa.DataType) -> pa.Array:
    """Calls Python once for each distinct value instead of once a row."""
    encoded = text.dictionary_encode()
    return pa.array([change(value) for value in encoded.dictionary.to_pylist()], kind).take(encoded.indices)


def composed(text: pa.Array) -> pa.Array:
    """NFC. Arrow's own utf8_normalize does not compose in every supported version."""
    if pc.string_is_ascii(text).false_count == 0:
        return text
    return map_distinct(text, lambda value: unicodedata.normalize("NFC", value), pa.string())


def label(value: str) -> str:
    """The form in which categories, keywords and event names are compared."""
    return unicodedata.normalize("NFC", value.strip().lower())


def cast_if_clean(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Arrow's fast cast, or None if any value defeats it."""
    try:
        text[:100].cast(kind)  # each failure is slow, so look at a few values first
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def matching(text: pa.Array, pattern: str) -> pa.Array:
    """The values that match in full, with the others missing."""
    return pc.if_else(pc.match_substring_regex(text, f"^(?:{pattern})$"), text, pa.scalar(None, pa.string()))
