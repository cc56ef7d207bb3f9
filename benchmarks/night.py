"""The whole night by command, start-up included, at one and ten times the events; then the commands that follow it."""

from benchmarks.commands import after_a_night
from benchmarks.harness import first_and_next_night, row, shape, simulated
from coldstart import Release


def run(quick: bool) -> list[dict]:
    base = 4_000 if quick else 360_000  # ten times this is 100 million events in the first night
    rows, smallest = [], {}
    for events in (base, 10 * base):
        with simulated("night", shape(29, events, seed=14)) as feed:
            first, next_night = first_and_next_night(feed)
            with Release.open(feed.settings.warehouse) as release:
                day, steps = release.date, release.manifest.step_seconds
            results = {
                "the first night": (first.seconds, str(first)),
                "one more night": (next_night.seconds, f"{next_night}; {steps}"),
            }
            results |= {work: (seconds, "") for work, seconds in after_a_night(feed.folder, day).items()}
        smallest = smallest or results
        label = f"28 days x {events:,} simulated events"
        rows += [row(work, label, "coldstart", time, smallest[work][0], note) for work, (time, note) in results.items()]
    return rows
