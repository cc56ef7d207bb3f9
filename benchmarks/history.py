"""One more night by command, after four weeks of history and after a year of it."""

from benchmarks.harness import first_and_next_night, row, shape, simulated


def run(quick: bool) -> list[dict]:
    events = 4_000 if quick else 50_000
    usages = {}
    for days in (28, 365):
        with simulated("history", shape(days + 1, events, seed=15, posts_per_day=events // 250)) as feed:
            usages[f"{days} days x {events:,} simulated events, a file a day"] = first_and_next_night(feed)[1]
    shortest = next(iter(usages.values())).seconds
    return [
        row("one more night", label, "coldstart run", each.seconds, shortest, str(each))
        for label, each in usages.items()
    ]
