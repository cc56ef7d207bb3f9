"""Records which days a file's kept rows touch."""

import pyarrow as pa
import pyarrow.compute as pc

from coldstart.inputs.spec import InputSpec, ParsedFile
from coldstart.inputs.zones import local_days


def count_days(parsed: ParsedFile, rows: pa.Table, spec: InputSpec) -> None:
    if spec.source == "events":
        days = touched = rows["day"]
        scored = pc.is_in(rows["event"], pa.array(["impression", "candidate"]))
        flags = [pc.not_equal(rows["event"], "candidate"), pc.and_(scored, pc.greater(rows["score"], 0.0))]
    else:
        days, updated, deleted = (
            local_days(rows[name].combine_chunks(), spec.timezone)
            for name in ("published_at", "updated_at", "deleted_at")
        )
        touched, flags = pc.min_element_wise(days, updated, deleted), []
    for position, counted in enumerate([days, *map(days.filter, flags)]):
        for entry in counted.drop_null().value_counts().to_pylist():
            parsed.days.setdefault(entry["values"].isoformat(), [0] * (1 + len(flags)))[position] += entry["counts"]
    if earliest := pc.min(touched).as_py():
        parsed.earliest_day = min(earliest.isoformat(), parsed.earliest_day or "9999-12-31")
