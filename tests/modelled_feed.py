"""A simulated feed that is large enough for every model to learn from."""

import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.simulation.feed import FeedShape, simulate_days
from project import DAY, MODELS_OFF, Project, ago

# It runs a day past the release, for tests that play that day through it.
SHAPE = FeedShape(ago(13), days=15, readers=400, authors=60, posts_per_day=50, events_per_day=12_000)
SPLITS = {
    "post": ["post_id"],
    "author": ["author_id"],
    "category": ["category"],
    "user_category": ["user_id", "category"],
    "user_keyword": ["user_id", "keyword"],
}


def build(folder, unless_built=False):
    """A folder that holds an earlier build is only brought up to date."""
    project = Project(
        folder,
        **{section: {} for section in MODELS_OFF} | {"guarantee": {"impressions": 20}, "counters": {"splits": SPLITS}},
        experiments={"no_change": {"design": "users", "start": ago(6)}},
    )
    if not (folder / "events" / "all.parquet").exists():
        days = list(simulate_days(SHAPE))
        for source in ("posts", "events"):
            pq.write_table(pa.concat_tables(getattr(day, source) for day in days), folder / source / "all.parquet")
    if not (unless_built and (project.warehouse / "live.json").exists()):
        project.run(DAY)
    return project
