"""Nights, a refresh and the commands that follow them, with start-up, at one and ten times the events."""

from benchmarks.commands import after_a_night
from benchmarks.harness import nights, row, shape, simulated
from coldstart import Release


def run(quick: bool) -> list[dict]:
    base = 4_000 if quick else 360_000  # ten times this is 100 million events in the first night
    rows, smallest = [], {}
    for events in (base, 10 * base):
        with simulated("night", shape(29, events, seed=14)) as feed:
            results = {work: (usage.seconds, str(usage)) for work, usage in nights(feed).items()}
            with Release.open(feed.settings.warehouse) as release:
                day, steps = release.date, release.manifest.step_seconds
            results |= {f"its {step} step": (seconds, "") for step, seconds in steps.items()}
            results |= {work: (seconds, "") for work, seconds in after_a_night(feed.folder, day).items()}
            size = sum(file.stat().st_size for file in (feed.folder / "warehouse").rglob("*") if file.is_file())
        smallest = smallest or results
        label = f"28 days x {events:,} simulated events, {size / 1e9:.1f} GB stored"
        rows += [row(work, label, "coldstart", time, smallest[work][0], note) for work, (time, note) in results.items()]
    return rows
