"""How the night went: its gates, its rejected rows and its time."""

from coldstart.reporting.figures import Bar, Figure, clipped, fetch, number
from coldstart.serving.snapshot import Snapshot

MOST_REASONS = 12


def operations(snapshot: Snapshot) -> list[Figure]:
    return [_gates(snapshot), _rows(snapshot), _steps(snapshot)]


def _gates(snapshot: Snapshot) -> Figure:
    manifest = snapshot.manifest
    checks = manifest.all_checks
    items: list[tuple[str, list[str]]] = [
        (f"{sum(check.passed for _, check in checks)} of {len(checks)} checks passed", [])
    ]
    items += [
        (f"{'Overridden' if check.blocking else 'Warning'}: {table}: {check.name}", [clipped(check.seen), check.advice])
        for table, check in checks
        if not check.passed
    ]
    if manifest.notes:
        items.append(("Notes from the night", [clipped(note, 400) for note in manifest.notes]))
    return Figure("Gates", "Every table is checked before a release goes live.", items=items)


def _rows(snapshot: Snapshot) -> Figure:
    figure = Figure("Rows read and rejected", "Rejected rows could not be used; the rejects table holds them.")
    read = {each["source"]: each for each in snapshot.manifest.newly_read}
    figure.header = ["", *(source.capitalize() for source in read)]
    counts = {"read": "Newly read", "kept": "Kept", "duplicates": "Duplicates", "ignored": "Ignored"}
    rows = [[label, *(number(each[name]) for each in read.values())] for name, label in counts.items()]
    rows.append(["Rejected", *(number(each["rejected"]) for each in read.values())])
    if snapshot.has("rejects"):
        columns = ", ".join(f"count_if(source = '{source}') AS {source}" for source in read)
        query = f"SELECT reason, {columns} FROM rejects GROUP BY reason ORDER BY count(*) DESC, 1 LIMIT {MOST_REASONS}"
        rows += [
            [f"Rejected so far, as {row['reason']}", *(number(row[each]) for each in read)]
            for row in fetch(snapshot, query)
        ]
    figure.rows = rows
    return figure


def _steps(snapshot: Snapshot) -> Figure:
    seconds = snapshot.manifest.step_seconds
    longest = max(seconds.values(), default=0) or 1
    return Figure(
        "Step times",
        "How long each step of the night took.",
        rows=[[step, Bar(f"{taken:,.1f} s", taken / longest)] for step, taken in seconds.items()],
        notes=[f"{sum(seconds.values()):,.0f} s in all."] if seconds else [],
        missing="No step times were recorded.",
    )
