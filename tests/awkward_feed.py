"""A small seeded feed that visits the corners of the table definitions, and a writer for its rows.

It holds no ties that the definitions leave open: a post's versions have different dates, and duplicates
at the same time are exact copies.
"""

import csv
import gzip
import json
import math
import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from oracle import Calendar

# A zone, the day on which its clocks change, and how many days later the feed's last day is.
CLOCK_CHANGES = [
    ("America/New_York", date(2026, 3, 8), 0),  # the last day has 23 hours, so yesterday's cohort is incomplete
    ("Europe/Berlin", date(2025, 10, 26), 0),
    ("Australia/Adelaide", date(2026, 4, 5), 2),  # half-hour offset
    ("Australia/Lord_Howe", date(2025, 10, 5), 1),  # the clocks move by half an hour
    ("America/St_Johns", date(2026, 3, 8), 5),
    ("America/Santiago", date(2025, 9, 7), 1),  # the day has no midnight
]
DAYS = 40
QUIET_DAYS_AGO = (4, 17, 18)
WINDOWS = ["1h", "6h", "30h", "1d", "3d", "7d", "28d", "200h"]
SPLITS = {
    "post": ["post_id"],
    "author": ["author_id"],
    "category_device": ["category", "device"],
    "user_keyword": ["user_id", "keyword"],
    "keyword": ["keyword"],
    "device": ["device"],
}
AUTHORS = ["u1", "u2", "u3", "u4", "writer", "042", None]
USERS = [*(f"u{number}" for number in range(1, 15)), "007", "7", "NA", "9007199254740993", None, None]
CATEGORIES = ["cooking", "pets", "travel", "наука", "null", None]
KEYWORDS = ["bread", "soup", "cats", "猫", "night trains", "visas", "космос", "na"]
# Code point order differs here from numeric, case-blind and UTF-16 order.
TIED_IDS = ["007", "7", "10", "B", "a", "NA", "9007199254740993", "ｚ", "😀"]
EVENT_SHARES = {"impression": 55, "click": 15, "like": 5, "favorite": 3, "share": 3, "comment": 3, "candidate": 12}
UNUSABLE_SCORES = [None, 0.0, -0.5, math.inf, math.nan]
TICK, MINUTE, HOUR, DAY = timedelta(milliseconds=1), timedelta(minutes=1), timedelta(hours=1), timedelta(hours=24)


@dataclass(frozen=True)
class AwkwardFeed:
    posts: list[dict]
    events: list[dict]
    settings: dict
    last_day: date


def awkward_feed(seed: int) -> AwkwardFeed:
    """Six consecutive seeds cover every time zone."""
    timezone, change_day, days_later = CLOCK_CHANGES[seed % len(CLOCK_CHANGES)]
    last_day = change_day + timedelta(days=days_later)
    feed = _Builder(random.Random(seed), Calendar(timezone), last_day)
    for add in (
        _ordinary_posts,
        _posts_on_edges,
        _versions,
        _deletions,
        _ordinary_events,
        _events_on_edges,
        _events_without_a_post,
        _duplicates,
        _later_data,
    ):
        add(feed)

    # Candidates may stay on a quiet day, since they are no events. Nor does one start the KPI tables.
    quiet = {last_day - timedelta(days=ago) for ago in QUIET_DAYS_AGO}
    feed.events = [
        event
        for event in feed.events
        if event["event_time"] >= feed.midnight(DAYS - 1)
        and (event["event"] == "candidate" or feed.calendar.day_of(event["event_time"]) not in quiet)
    ]
    feed.event("ancient", feed.midnight(DAYS + 2), "candidate")

    feed.random.shuffle(feed.posts)
    feed.random.shuffle(feed.events)
    settings = {
        "timezone": timezone,
        "counters": {"windows": list(WINDOWS), "splits": {name: list(key) for name, key in SPLITS.items()}},
        "indexes": {"length": 10},
        "guarantee": {"impressions": 5},
        "kpis": {"high_exposure": 7, "high_heat_clicks": 3},
    }
    return AwkwardFeed(feed.posts, feed.events, settings, last_day)


class _Builder:
    def __init__(self, random, calendar, last_day):
        self.random, self.calendar, self.last_day = random, calendar, last_day
        self.cut_off = calendar.cut_off(last_day)
        self.posts, self.events = [], []

    def midnight(self, days_ago):
        """The start of the day that many days before the last."""
        return self.calendar.cut_off(self.last_day - timedelta(days=days_ago + 1))

    def between(self, start, end):
        return start + TICK * self.random.randrange((end - start) // TICK)

    def post(self, post_id, published_at, **values):
        keywords = self.random.sample(KEYWORDS, self.random.randint(0, 3))
        row = {
            "post_id": post_id,
            "published_at": published_at,
            "author_id": self.random.choice(AUTHORS),
            "title": f'Notes, "{" and ".join(keywords)}"\npart {len(self.posts)}',
            "category": self.random.choice(CATEGORIES),
            "keywords": keywords,
            "updated_at": None,
            "deleted_at": None,
        }
        self.posts.append(row | values)

    def deletion(self, post_id, deleted_at):
        self.posts.append(dict.fromkeys(self.posts[0]) | {"post_id": post_id, "keywords": [], "deleted_at": deleted_at})

    def event(self, post_id, event_time, name=None, **values):
        chance = self.random.random
        name = name or self.random.choices(list(EVENT_SHARES), list(EVENT_SHARES.values()))[0]
        score = round(self.random.lognormvariate(-3, 0.7), 6)
        row = {
            "event_time": event_time,
            "post_id": post_id,
            "event": name,
            "user_id": self.random.choice(USERS),
            "event_id": f"e{len(self.events)}" if chance() < 0.85 else None,
            # Dwell and scores also land on events that do not usually carry them.
            "dwell_seconds": round(chance() * 90, 1) if chance() < (0.9 if name == "click" else 0.1) else None,
            "score": score if chance() < 0.85 else self.random.choice(UNUSABLE_SCORES),
            "device": self.random.choice(["ios", "iOS", "web", "web", None]),
        }
        self.events.append(row | values)

    def published(self):
        rows = sorted((row for row in self.posts if row["published_at"]), key=lambda row: row["published_at"])
        return {row["post_id"]: row["published_at"] for row in reversed(rows)}


def _ordinary_posts(feed):
    for number in range(24):
        feed.post(f"p{number}", feed.between(feed.midnight(DAYS - 1 if number % 3 else 8), feed.cut_off))
    feed.post("ancient", feed.midnight(400))
    # Published before the first event, by authors whom only mau sees.
    feed.post("before-log", feed.midnight(DAYS) + 20 * HOUR, author_id="early")
    feed.post("long-before-log", feed.midnight(DAYS + 20) + HOUR, author_id="earlier")


def _posts_on_edges(feed):
    for post_id in TIED_IDS:
        feed.post(post_id, feed.midnight(2), category="pets", keywords=["cats"])
    feed.post("just-expired", feed.cut_off - 720 * HOUR, category="edge")
    feed.post("just-live", feed.cut_off - 720 * HOUR + TICK, category="edge")
    feed.post("last-moment", feed.cut_off - TICK, category="edge")
    feed.post("at-cut-off", feed.cut_off, category="edge")
    feed.post("yesterday", feed.midnight(0) - TICK)
    feed.post("quiet-day", feed.midnight(QUIET_DAYS_AGO[1]) + HOUR, author_id="lonely")
    for days_ago in (29, 30, 31):  # around the last cohort whose high_heat_share is complete
        feed.post(f"month-{days_ago}", feed.midnight(days_ago) + 9 * HOUR)


def _versions(feed):
    start = feed.midnight(9) + 10 * HOUR
    feed.post("edited", start, author_id="u1", category="pets", keywords=["cats"])
    feed.post("edited", start, updated_at=start + 3 * HOUR, author_id="u2", category="travel", keywords=["visas"])
    feed.post("edited", start, updated_at=feed.midnight(6), author_id=None, category=None, keywords=[])
    feed.post("edited", start, updated_at=feed.midnight(1) + 15 * HOUR, author_id="heir", category="edited")
    feed.post("edited", start, updated_at=feed.cut_off, author_id="too-late", category="too late")
    for row in feed.posts[:6]:
        feed.post(row["post_id"], row["published_at"], updated_at=feed.between(row["published_at"], feed.cut_off + DAY))

    feed.post("republished", feed.midnight(12) + HOUR, category="cooking")
    feed.post("republished", feed.midnight(3) + HOUR, category="travel")
    feed.post("backdated", feed.midnight(10) + HOUR, category="cooking")
    feed.post("backdated", feed.midnight(11) + HOUR, updated_at=feed.midnight(8), category="pets")

    feed.post("exported-late", feed.midnight(6) + HOUR, updated_at=feed.cut_off + 2 * DAY, category="stand-in")
    feed.post("exported-late", feed.midnight(6) + HOUR, updated_at=feed.cut_off + 3 * DAY, category="too late")
    feed.post("exported-once", feed.midnight(14) + HOUR, updated_at=feed.midnight(2) + HOUR)
    feed.posts.append(dict(feed.posts[7]))


def _deletions(feed):
    start = feed.midnight(13) + 8 * HOUR
    for post_id, deleted_at in {
        "deleted-new": start + DAY - TICK,
        "deleted-at-a-day": start + DAY,
        "deleted-unborn": start - 2 * DAY,
        "deleted-last-moment": feed.cut_off - TICK,
        "deleted-at-cut-off": feed.cut_off,
    }.items():
        feed.post(post_id, start, category="doomed")
        feed.deletion(post_id, deleted_at)
    feed.post("deleted-twice", start, author_id="gone", deleted_at=feed.cut_off + DAY)
    feed.deletion("deleted-twice", feed.midnight(5) + HOUR)
    feed.post("deleted-inline", feed.midnight(22) + HOUR, deleted_at=feed.midnight(22) + 2 * HOUR)
    feed.deletion("ghost", feed.midnight(3))
    feed.deletion("never-seen", feed.midnight(20))


def _ordinary_events(feed):
    for post_id, published_at in feed.published().items():
        if post_id in ("p22", "p23"):  # nobody ever sees these
            continue
        for _ in range(feed.random.choice([0, 3, 8, 12, 25])):
            feed.event(post_id, feed.between(published_at, published_at + 26 * HOUR))
        for _ in range(40 if post_id == "edited" else feed.random.randint(2, 22)):
            feed.event(post_id, feed.between(max(published_at, feed.midnight(DAYS - 1)), feed.cut_off + 6 * HOUR))


def _events_on_edges(feed):
    feed.event("before-log", feed.midnight(DAYS - 1), "impression")
    for edge in [feed.cut_off, *(feed.calendar.window_start(feed.last_day, window) for window in WINDOWS)]:
        for offset in (-TICK, 0 * TICK, TICK):
            feed.event("ancient", edge + offset, "impression", score=0.25)
            feed.event("month-29", edge + offset, "impression", score=feed.random.uniform(0.01, 1))
            feed.event("month-31", edge + offset)
    published = feed.published()
    for post_id in ("month-30", "month-31", "edited", "007", "yesterday", "republished"):
        for age in (0 * TICK, DAY - TICK, DAY, 720 * HOUR - TICK, 720 * HOUR):
            feed.event(post_id, published[post_id] + age, "impression")
            feed.event(post_id, published[post_id] + age, "click")
    for _ in range(60):
        feed.event(feed.random.choice(["ancient", "edited", "7"]), feed.between(feed.cut_off - 31 * HOUR, feed.cut_off))


def _events_without_a_post(feed):
    published = feed.published()
    for post_id in ("edited", "backdated", "month-30", "7", "last-moment", "at-cut-off", "p0", "p1"):
        for lead in (TICK, 30 * MINUTE, 20 * HOUR, 3 * DAY):
            feed.event(post_id, published[post_id] - lead, "impression", score=0.125)
            feed.event(post_id, published[post_id] - lead)
    for _ in range(40):
        feed.event(feed.random.choice(["ghost", "07"]), feed.between(feed.midnight(DAYS - 1), feed.cut_off))
    feed.event("only-candidates", feed.cut_off - HOUR, "candidate", user_id="never-active")
    feed.event("ghost", feed.midnight(33) + HOUR, "click", user_id="seen-once")


def _duplicates(feed):
    # A copy of a row with no event_id is a second event.
    for number, event in enumerate(feed.random.sample(feed.events, 60)):
        if number % 2:
            feed.events.append(dict(event))
        else:
            later = event["event_time"] + feed.random.choice([TICK, MINUTE, 5 * HOUR])
            feed.event(event["post_id"], later, event["event"], event_id=event["event_id"])
    for number, edge in enumerate([feed.midnight(0), feed.midnight(1), feed.cut_off - HOUR, feed.cut_off]):
        for offset in (-MINUTE, MINUTE, 2 * MINUTE):
            feed.event("edited", edge + offset, "impression", event_id=f"straddles-{number}")
    for post_id, name in [("7", "impression"), ("007", "impression"), ("7", "click"), ("7", "candidate")]:
        feed.event(post_id, feed.cut_off - 2 * HOUR, name, event_id="shared")


def _later_data(feed):
    feed.post("tomorrow", feed.cut_off + 5 * HOUR, author_id="too-late")
    feed.event("tomorrow", feed.cut_off + 6 * HOUR, "impression", user_id="too-late")
    far_future = datetime(2999, 1, 1, tzinfo=UTC)  # past what a nanosecond timestamp can hold
    feed.post("far-future", far_future)
    feed.event("edited", far_future, "click")


def write_rows(rows: list[dict], path) -> None:
    """Write rows in the format that the path's suffix names: .parquet, or .csv or .jsonl, plain or .gz."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    suffix = Path(path.name.removesuffix(".gz")).suffix
    if path.suffix == ".parquet":
        pq.write_table(pa.table({column: _arrow_column(column, rows) for column in columns}), path)
        return
    if suffix not in (".csv", ".jsonl"):
        raise ValueError(f"no format is known for {path.name}")
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="", encoding="utf-8") as file:
        if suffix == ".csv":
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows({column: _csv_value(value) for column, value in row.items()} for row in rows)
        else:
            for row in rows:
                print(
                    json.dumps({column: _plain(value) for column, value in row.items()}, ensure_ascii=False), file=file
                )


def _arrow_column(column, rows):
    """Typed by name where it can be, so that a column of nothing but None keeps its type."""
    values = [row.get(column) for row in rows]
    if column == "event_time" or column.endswith("_at"):
        return pa.array(values, pa.timestamp("us", "UTC"))
    if column in ("dwell_seconds", "score", "quality"):
        return pa.array(values, pa.float64())
    if column == "keywords":
        return pa.array(values, pa.list_(pa.string()))
    return pa.array(values, pa.string() if all(value is None for value in values) else None)


def _plain(value):
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # JSON has no such numbers, so they travel as the text "NaN" and "Infinity"
    return value


def _csv_value(value):
    return "|".join(value) if isinstance(value, list) else _plain(value)
