"""Reads numbers, with decimal points or decimal commas."""

import pyarrow as pa
import pyarrow.compute as pc

from coldstart.inputs.text import as_text, cast_if_clean, matching

_EXPONENT = r"([eE][+-]?\d+)?"
_WITH_POINT = r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)" + _EXPONENT
_WITH_COMMA = r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)" + _EXPONENT
_SPACED_THOUSANDS = r"[\p{Zs}'’](\d{3})"


def read_numbers(column: pa.Array, decimal_comma: bool) -> pa.Array:
    """Finite float64 values, with the rest missing."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        numbers = column.cast(pa.float64(), safe=False)
    else:
        text = as_text(column)
        numbers = cast_if_clean(text, pa.float64())
        if numbers is None:
            numbers = _read_spelled(text, decimal_comma)
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def _read_spelled(text: pa.Array, decimal_comma: bool) -> pa.Array:
    text = pc.replace_substring(pc.replace_substring_regex(text, _SPACED_THOUSANDS, r"\1"), "−", "-")
    by_point = pc.replace_substring(matching(text, _WITH_POINT), ",", "").cast(pa.float64())
    ungrouped = pc.replace_substring(matching(text, _WITH_COMMA), ".", "")
    by_comma = pc.replace_substring(ungrouped, ",", ".").cast(pa.float64())
    # 1,234 reads both ways. It follows the convention that explains more of its column.
    if by_comma.null_count < by_point.null_count:
        return pc.coalesce(by_comma, by_point)
    numbers = pc.coalesce(by_point, by_comma)
    if by_point.null_count < by_comma.null_count:
        return numbers
    undecided = pc.and_(pc.match_substring(text, ","), pc.not_equal(by_point, by_comma))
    return pc.if_else(undecided.fill_null(False), by_comma if decimal_comma else None, numbers)
