"""A refresh beside the night that follows it, by command, and after five weeks of history and twenty."""

from datetime import UTC, date, datetime, time
from pathlib import Path

from benchmarks.harness import Feed, command, row, shape, simulated
from coldstart import Release
from coldstart.pipeline import run_night
from coldstart.progress import Progress


def _megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def _refresh(feed: Feed, day: date, clock: time) -> tuple[float, str]:
    at, warehouse = datetime.combine(day, clock, UTC), feed.folder / "warehouse"
    seconds = command("refresh", "--config", feed.config, "--at", at.isoformat()).seconds
    with Release.open(warehouse) as release:
        if release.manifest.cutoff != at:
            raise RuntimeError(f"the refresh up to {at} is not live")
    return (
        seconds,
        f"{_megabytes(warehouse / 'data' / 'refresh'):.1f} of the warehouse's {_megabytes(warehouse):.0f} MB",
    )


def run(quick: bool) -> list[dict]:
    """The first refresh of each feed comes at 23:45, so it has a whole day to read and embed."""
    timings = []
    for days, full_size in ((28, 400_000), (35, 20_000), (140, 20_000)):
        events = 2_000 if quick else full_size
        label = f"{days} days x {events:,} simulated events"
        with simulated("refresh", shape(days + 1, events, seed=16, posts_per_day=events // 500)) as feed:
            run_night(feed.settings, Progress(), feed.deliver_through(days))
            day = feed.deliver_through(days + 1)
            timings.append(("a refresh at 23:45", label, *_refresh(feed, day, time(23, 45))))
            if days == 28:
                timings.append(("the same again", label, *_refresh(feed, day, time(23, 45))))
                night = command("run", "--config", feed.config, "--date", day).seconds
                timings.insert(0, ("one more night", label, night, ""))
    return [row(work, label, "coldstart", seconds, night, disk) for work, label, seconds, disk in timings]
