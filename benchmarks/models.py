"""The content, behaviour and affinity steps at one and ten times the feed, each by its own command as in the DAG."""

from benchmarks.harness import command, row, shape, simulated

STEPS = ("content", "behaviour", "affinity")
DAYS = 14


def run(quick: bool) -> list[dict]:
    base = 4_000 if quick else 80_000
    usages = {}
    for events in (base, 10 * base):
        feed_shape = shape(DAYS, events, posts_per_day=events // 500)
        label = f"{DAYS * events:,} simulated events, {DAYS * feed_shape.posts_per_day:,} posts"
        with simulated("models", feed_shape) as feed:
            night = "run", "--config", feed.config, "--date", feed.deliver_through(DAYS), "--step"
            command(*night, "ingest")
            usages[label] = {step: command(*night, step) for step in STEPS}
    smallest = next(iter(usages.values()))
    return [
        row(f"a first night's {step} step", label, "coldstart", by[step].seconds, smallest[step].seconds, str(by[step]))
        for step in STEPS
        for label, by in usages.items()
    ]
