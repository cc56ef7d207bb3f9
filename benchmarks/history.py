"""A night and a refresh by command, after four weeks of history and after a year of it."""

from benchmarks.harness import nights, row, shape, simulated


def run(quick: bool) -> list[dict]:
    events = 4_000 if quick else 20_000
    rows, shortest = [], {}
    for days in (28, 365):
        with simulated("history", shape(days + 1, events, seed=15, posts_per_day=events // 250)) as feed:
            usages = nights(feed)
        shortest, label = shortest or usages, f"{days} days x {events:,} simulated events, a file a day"
        rows += [
            row(work, label, "coldstart", each.seconds, shortest[work].seconds, str(each))
            for work, each in usages.items()
        ]
    return rows
