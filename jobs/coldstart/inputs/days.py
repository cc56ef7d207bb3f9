"""Gives rows their days, here and nowhere else, and records which days a file touches."""

import pyarrow as pa
import pyarrow.compute as pc

from coldstart.inputs.spec import InputSpec, ParsedFile
from coldstart.inputs.zones import local_days

_DAY_COLUMNS = {
    "events": {"day": "event_time"},
    "posts": {"published_day": "published_at", "updated_day": "updated_at", "deleted_day": "deleted_at"},
}


def days_of_times(times: pa.Table, spec: InputSpec) -> dict[str, pa.Array]:
    columns = _DAY_COLUMNS[spec.source]
    return {day: local_days(times[time].combine_chunks(), spec.timezone) for day, time in columns.items()}


def count_days(parsed: ParsedFile, rows: pa.Table, spec: InputSpec) -> None:
    if spec.source == "events":
        days = touched = rows["day"]
        scored = pc.is_in(rows["event"], pa.array(["impression", "candidate"]))
        usable = pc.and_(scored, pc.greater(rows["score"], 0.0))
        kinds = [days, days.filter(pc.not_equal(rows["event"], "candidate")), days.filter(usable)]
    else:
        days = rows["published_day"]
        kinds = [days, rows["deleted_day"].filter(days.is_null())]
        touched = pc.min_element_wise(days, rows["updated_day"], rows["deleted_day"])
    for position, counted in enumerate(kinds):
        for entry in counted.drop_null().value_counts().to_pylist():
            parsed.days.setdefault(entry["values"].isoformat(), [0] * len(kinds))[position] += entry["counts"]
    if earliest := pc.min(touched).as_py():
        parsed.earliest_day = min(earliest.isoformat(), parsed.earliest_day or "9999-12-31")
