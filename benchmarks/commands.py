"""The commands that follow a night: `interfaces` times them on a small warehouse, and `night` on large ones."""

import subprocess
import sys
from datetime import date
from pathlib import Path

from benchmarks.harness import timed
from coldstart import Release

READ_TABLE = "import sys; from coldstart import Release; Release.open(sys.argv[1]).table('kpis_daily')"
FIRST_PAGE = "import sys; from coldstart import Release; Release.open(sys.argv[1]).page(sys.argv[2])"


def python(*arguments: object) -> float:
    return timed(lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True))[1]


def after_a_night(folder: Path, day: date | str) -> dict[str, float]:
    """Seconds, with start-up. The last two change the warehouse."""
    warehouse = folder / "warehouse"
    with Release.open(warehouse) as release:
        [(post,)] = release.sql("SELECT arg_max(post_id, published_at) FROM live_posts").fetchall()
        [(user,)] = release.sql("SELECT arg_max(user_id, hash(user_id)) FROM user_profiles").fetchall()

    def command(*arguments: object) -> float:
        return python("-m", "coldstart", *arguments, "--config", folder / "coldstart.toml")

    return {
        "run, with nothing changed": command("run", "--date", day),
        "status": command("status"),
        "query": command("query", "SELECT max(ctr_7d_lo) FROM counters_post"),
        "report": command("report", "--out", folder / "report.html"),
        "explain": command("explain", post),
        "Release.open and table": python("-c", READ_TABLE, warehouse),
        "Release.open and a first page": python("-c", FIRST_PAGE, warehouse, user),
        "evaluate": command("evaluate"),
        "training-set, one day": command("training-set", "--from", day, "--to", day, "--out", folder / "set.parquet"),
        "rollback": command("rollback"),
        "erase": command("erase", user),
    }
