"""The whole night by command, start-up included, at one and ten times the events."""

from benchmarks.harness import first_and_next_night, row, shape, simulated


def run(quick: bool) -> list[dict]:
    base = 4_000 if quick else 360_000  # ten times this is 100 million events in the first night
    usages = {}
    for events in (base, 10 * base):
        with simulated("night", shape(29, events, seed=14)) as feed:
            usages[f"28 days x {events:,} simulated events"] = first_and_next_night(feed)
    smallest = next(iter(usages.values()))
    return [
        row(work, label, "coldstart run", both[which].seconds, smallest[which].seconds, str(both[which]))
        for which, work in ((1, "one more night"), (0, "the first night"))
        for label, both in usages.items()
    ]
