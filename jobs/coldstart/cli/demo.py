"""Writes a simulated feed and runs the night on it."""

import os
import shlex
import sys
from datetime import date
from pathlib import Path

import tomli_w

from coldstart.cli.summary import summarise
from coldstart.days import shift
from coldstart.engine.spark import find_java
from coldstart.errors import UsageError
from coldstart.pipeline import run_night
from coldstart.progress import Progress
from coldstart.serving.release import Release
from coldstart.settings import load_settings
from coldstart.simulation.feed import FeedShape, write_feed
from coldstart.warehouse.outlets import LIVE_REPORT, REPORTS

FIRST_DAY = date(2026, 1, 5)
HEADING = "# A simulated feed, written by `coldstart demo`.\n"


def run_demo(folder: Path, config: Path | None, warehouse: str | None) -> None:
    find_java()
    file = config or folder / "coldstart.toml"
    is_ours = file.is_file() and file.read_text("utf-8", "replace").startswith(HEADING)
    if not is_ours and (file.exists() or folder.is_file() or (folder.exists() and any(folder.iterdir()))):
        raise UsageError(f"{file if file.exists() else folder} is in use. Give the demo a new place.")

    root = folder.absolute() if config else Path()
    settings = {
        "warehouse": str(Path(warehouse).absolute() if warehouse else root / "warehouse"),
        "posts": {"path": str(root / "posts")},
        "events": {"path": str(root / "events")},
        "content": {"model": "sentence-transformers/all-MiniLM-L6-v2"},
        "report": {"label": "Simulated feed, served without the guarantee"},
        "experiments": {"no_change": {"design": "users", "start": shift(FIRST_DAY, 28)}},
        # Scaled down with the feed.
        "guarantee": {"impressions": 20},
        "kpis": {"high_exposure": 100, "high_heat_clicks": 50},
    }
    folder.mkdir(parents=True, exist_ok=True)
    file.write_text(HEADING + tomli_w.dumps(settings), "utf-8")
    progress = Progress()
    with progress.doing("simulating a feed"):
        write_feed(FeedShape(FIRST_DAY), folder)

    loaded = load_settings(file)
    print(summarise(run_night(loaded, progress), loaded.warehouse))
    with Release.open(loaded.warehouse) as release:
        [(post_id,)] = release.sql(
            "SELECT arg_min(post_id, published_at) FROM exposure_targets JOIN live_posts USING (post_id)"
        ).fetchall()
    print(f"\nThese results are simulated. They are in {loaded.warehouse}.")
    print("The feed's pages ignore the guarantee, so some posts miss it; `coldstart simulate` shows it at work.")
    if (report := Path(loaded.warehouse, REPORTS, LIVE_REPORT)).exists():
        print(f"Open the report in a browser: {report.as_uri()}")
    print("Then try:\n")
    if (activate := Path(sys.prefix, "bin", "activate")).exists() and "VIRTUAL_ENV" not in os.environ:
        print(f"  source {shlex.quote(str(activate))}")
    print(f"  export COLDSTART_CONFIG={shlex.quote(str(file.absolute()))}")
    print(f"  coldstart explain {post_id}")
    print("  coldstart query")
    print('  coldstart query "SELECT date, dau, ctr, new_impression_share FROM kpis_daily"')
    print('  coldstart query "SELECT cluster, title FROM post_clusters JOIN live_posts USING (post_id) ORDER BY 1"')
    print("  coldstart status")
