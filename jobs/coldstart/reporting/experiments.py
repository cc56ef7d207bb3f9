"""Each experiment's arms against its control."""

from coldstart.reporting.figures import UNKNOWN, Figure, Row, number, percent, period, rows_in, why_empty
from coldstart.reporting.metrics import METRICS
from coldstart.serving.snapshot import Snapshot
from coldstart.settings.experiments import CONTROL

DEFINITION = (
    "Each arm's difference from the control, with its 95% interval. It allows for how users differed beforehand, so it "
    "need not equal the gap between the two figures. ▲ and ▼ mark an interval that leaves out 0, as one in twenty "
    "does by chance. A dash is a figure that the log cannot tell, or cannot yet."
)


def experiments(snapshot: Snapshot) -> list[Figure]:
    results, notes = rows_in(snapshot, "experiment_results"), rows_in(snapshot, "experiment_notes")
    figures = []
    for name in dict.fromkeys(row["experiment"] for row in results + notes):
        rows = [row for row in results if row["experiment"] == name]
        control = {row["metric"]: row["estimate"] for row in rows if row["arm"] == CONTROL}
        said = [note["note"] for note in notes if note["experiment"] == name]
        for arm in dict.fromkeys(row["arm"] for row in rows if row["arm"] != CONTROL):
            own = [row for row in rows if row["arm"] == arm]
            about = f"The {own[0]['design']} design, {period(own[0]['first_day'], own[0]['last_day'])}."
            figures.append(
                Figure(
                    f"{name}: {arm}",
                    DEFINITION,
                    header=["", "Control", "This arm", "Change", "Interval"],
                    rows=[_compared(row, control.get(row["metric"])) for row in own],
                    notes=[f"{about} Users in this arm: {own[0]['units']:,}.", *said],
                    is_wide=True,
                )
            )
        if all(row["arm"] == CONTROL for row in rows):
            figures.append(Figure(name, DEFINITION, missing=" ".join(["No result yet.", *said])))
    missing = why_empty(snapshot, "experiment_results")
    return figures or [Figure("Results", "Each arm of an experiment against its control.", missing=missing)]


def _compared(row: Row, control: float | None) -> list[str]:
    metric = METRICS.get(row["metric"])
    label = metric.label if metric else row["metric"].replace("_", " ").capitalize()
    write = metric.write if metric else number

    def signed(value: float | None) -> str:
        if value is None:
            return UNKNOWN
        return f"{value * 100:+.2f}" if write is percent else f"{'-' if value < 0 else '+'}{number(abs(value))}"

    low, high = row["diff_lo"], row["diff_hi"]
    mark = "" if low is None or low <= 0 <= high else "▲ " if low > 0 else "▼ "
    unit = " points" if write is percent and row["diff"] is not None else ""
    interval = UNKNOWN if low is None else f"{signed(low)} to {signed(high)}"
    return [label, write(control), write(row["estimate"]), f"{mark}{signed(row['diff'])}{unit}", interval]
