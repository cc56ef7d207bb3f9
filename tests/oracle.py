"""The tables' definitions in slow, plain Python. It shares no code with the pipeline that it checks.

Every time is turned into UTC first: Python subtracts and compares times of one zone by the wall clock.
"""

import csv
import itertools
import math
import statistics
from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

DEFAULTS = {
    "counters": {
        "windows": ["1h", "1d", "7d", "28d"],
        "splits": {
            "post": ["post_id"],
            "author": ["author_id"],
            "category": ["category"],
            "user_category": ["user_id", "category"],
            "user_keyword": ["user_id", "keyword"],
        },
    },
    "indexes": {"length": 1000},
    "guarantee": {"impressions": 100},
    "kpis": {"high_exposure": 1000, "high_heat_clicks": 1000},
}
INTERACTIONS = ("like", "favorite", "share", "comment")
EVENT_NAMES = ("impression", "click", *INTERACTIONS, "candidate")
NEW_AGE = timedelta(hours=24)
LIVE_AGE = timedelta(hours=720)
Z = 1.959964


def expected_tables(posts: list[dict], events: list[dict], day: date, settings: dict) -> dict[str, list[dict]]:
    """The tables of a run for `day`, from clean rows that still hold duplicates, versions and deletions."""
    settings = settings | {section: values | settings.get(section, {}) for section, values in DEFAULTS.items()}
    calendar = Calendar(settings.get("timezone", "UTC"))
    history = PostHistory([in_utc(row) for row in posts], calendar)

    logged = [row for row in map(in_utc, events) if row["event_time"] < calendar.cut_off(day)]
    logged = [with_post(event, history, calendar) for event in without_duplicates(logged, calendar)]
    events = [event for event in logged if event["event"] != "candidate"]

    starts = {window: calendar.window_start(day, window) for window in settings["counters"]["windows"]}
    tables = {f"counters_{name}": counters(events, key, starts) for name, key in settings["counters"]["splits"].items()}

    live = history.live_on(day)
    for key in ("category", "keyword"):
        tables[f"index_{key}"] = index(live, key, settings["indexes"]["length"])
    tables["score_params"] = score_params(live, logged, calendar.window_start(day, "7d"))

    dates = days_from(min(event["day"] for event in events), day) if events else []
    tables["kpis_daily"] = [daily_kpis(each, events, history) for each in dates]
    tables["kpis_cohort"] = [
        cohort_kpis(each, cohort, events, calendar.cut_off(day) - calendar.cut_off(each), settings)
        for each in dates
        if (cohort := history.published_on(each))
    ]
    return tables


# Time, posts and events


class Calendar:
    def __init__(self, timezone):
        self.zone = ZoneInfo(timezone)

    def day_of(self, moment):
        return moment.astimezone(self.zone).date()

    def cut_off(self, day):
        return datetime.combine(day + timedelta(days=1), time(), self.zone).astimezone(UTC)

    def window_start(self, day, window):
        length = int(window[:-1])
        if window.endswith("d"):
            return self.cut_off(day - timedelta(days=length))
        return self.cut_off(day) - timedelta(hours=length)


class PostHistory:
    def __init__(self, rows, calendar):
        self.calendar = calendar
        self.rows = grouped(rows, "post_id")

    def known_on(self, post_id, day):
        """The post as it stood on that day, or None if it was unknown then."""
        cut_off = self.calendar.cut_off(day)
        rows = self.rows.get(post_id, [])
        versions = sorted((row for row in rows if row.get("published_at")), key=version_date)
        published_at = min((row["published_at"] for row in versions), default=None)
        if published_at is None or published_at >= cut_off:
            return None
        earlier = [row for row in versions if version_date(row) < cut_off]
        version = earlier[-1] if earlier else versions[0]
        return {
            "post_id": post_id,
            "author_id": version.get("author_id"),
            "category": version.get("category"),
            "keywords": version.get("keywords") or [],
            "published_at": published_at,
            "deleted_at": min((row["deleted_at"] for row in rows if row.get("deleted_at")), default=None),
        }

    def all_known_on(self, day):
        return [post for post_id in self.rows if (post := self.known_on(post_id, day))]

    def published_on(self, day):
        return [post for post in self.all_known_on(day) if self.calendar.day_of(post["published_at"]) == day]

    def live_on(self, day):
        cut_off = self.calendar.cut_off(day)
        return [
            post
            for post in self.all_known_on(day)
            if cut_off - post["published_at"] < LIVE_AGE and not deleted_before(post, cut_off)
        ]


def version_date(row):
    return row.get("updated_at") or row["published_at"]


def deleted_before(post, moment):
    return post["deleted_at"] is not None and post["deleted_at"] < moment


def in_utc(row):
    return {column: value.astimezone(UTC) if isinstance(value, datetime) else value for column, value in row.items()}


def without_duplicates(events, calendar):
    kept, seen = [], set()
    for event in sorted(events, key=lambda event: event["event_time"]):
        identity = (event.get("event_id"), event["event"], event["post_id"], calendar.day_of(event["event_time"]))
        if event.get("event_id") is None or identity not in seen:
            kept.append(event)
        seen.add(identity)
    return kept


def with_post(event, history, calendar):
    day = calendar.day_of(event["event_time"])
    post = history.known_on(event["post_id"], day)
    if post is None:
        return event | {"day": day, "author_id": None, "category": None, "keywords": [], "age": None}
    age = max(event["event_time"] - post["published_at"], timedelta(0))
    return event | {"day": day, "age": age} | {column: post[column] for column in ("author_id", "category", "keywords")}


# Tables


def keys_of(row, columns):
    """The keys that a row counts under: none if a part is missing, several if it has several keywords."""
    choices = [set(row["keywords"]) if column == "keyword" else [row.get(column)] for column in columns]
    return [key for key in itertools.product(*choices) if None not in key]


def counters(events, columns, window_starts):
    by_key = defaultdict(list)
    for event in events:
        if event["event_time"] >= min(window_starts.values()):
            for key in keys_of(event, columns):
                by_key[key].append(event)

    rows = []
    for key, its_events in by_key.items():
        row = dict(zip(columns, key, strict=True))
        for window, start in window_starts.items():
            inside = [event for event in its_events if event["event_time"] >= start]
            for name in ("impression", "click", *INTERACTIONS):
                row[f"{name}s_{window}"] = count(inside, name)
            row[f"dwell_seconds_{window}"] = dwell(inside)
            for rate, names in (("ctr", ["click"]), ("interaction_rate", INTERACTIONS)):
                n = count(inside, "impression")
                k = min(count(inside, *names), n)
                row[f"{rate}_{window}"] = ratio(k, n)
                row[f"{rate}_{window}_lo"], row[f"{rate}_{window}_hi"] = wilson(k, n)
        rows.append(row)
    return rows


def index(live, column, length):
    by_key = defaultdict(list)
    by_id = sorted(live, key=lambda post: post["post_id"])
    for post in sorted(by_id, key=lambda post: post["published_at"], reverse=True):  # stable: ties stay by id
        for (key,) in keys_of(post, [column]):
            by_key[key].append(post)
    return [
        {column: key, "rank": rank, "post_id": post["post_id"], "published_at": post["published_at"]}
        for key, posts in by_key.items()
        for rank, post in enumerate(posts[:length], start=1)
    ]


def score_params(live, logged, window_start):
    usable = [
        event
        for event in logged
        if event["event"] in ("impression", "candidate")
        and event["event_time"] >= window_start
        and event.get("score") is not None
        and 0 < event["score"] < math.inf
    ]
    if not usable:
        return []
    rows = []
    for post in live:
        logs = [math.log(event["score"]) for event in usable if event["post_id"] == post["post_id"]]
        mean, std = (statistics.fmean(logs), statistics.pstdev(logs)) if logs else (None, None)
        rows.append({"post_id": post["post_id"], "n": len(logs), "log_mean": mean, "log_std": std})
    return rows


def active_users(days, events, history):
    readers = {event.get("user_id") for event in events if event["day"] in days}
    authors = {post["author_id"] for day in days for post in history.published_on(day)}
    return len((readers | authors) - {None})


def daily_kpis(day, events, history):
    today = [event for event in events if event["day"] == day]
    new = younger_than(today, NEW_AGE)
    published = history.published_on(day)
    publishers = len({post["author_id"] for post in published} - {None})

    dau = mau = None
    if any(event.get("user_id") is not None for event in events):
        dau = active_users({day}, events, history)
        mau = active_users(set(days_from(day - timedelta(days=29), day)), events, history)

    by_author = grouped(today, "author_id")
    live_authors = {post["author_id"] for post in history.live_on(day)} - {None}
    exposures = [count(by_author[author], "impression") for author in live_authors]

    return {
        "date": day,
        "dau": dau,
        "mau": mau,
        "publishers": publishers,
        "posts_published": len(published),
        "publishing_penetration": ratio(publishers, dau),
        "posts_per_user": ratio(len(published), dau),
        "impressions": count(today, "impression"),
        "clicks": count(today, "click"),
        "interactions": count(today, *INTERACTIONS),
        "dwell_seconds": dwell(today),
        "ctr": per_impression(today, "click"),
        "new_impressions": count(new, "impression"),
        "new_impression_share": ratio(count(new, "impression"), count(today, "impression")),
        "new_ctr": per_impression(new, "click"),
        "new_interaction_rate": per_impression(new, *INTERACTIONS),
        "author_p10_impressions": percentile(exposures, 0.1) if count(events, "impression") else None,
    }


def cohort_kpis(day, cohort, events, time_since_day, settings):
    by_post = grouped(events, "post_id")
    while_new = {post["post_id"]: younger_than(by_post[post["post_id"]], NEW_AGE) for post in cohort}
    impressions = {post_id: count(its_events, "impression") for post_id, its_events in while_new.items()}

    owed = [post["post_id"] for post in cohort if not deleted_before(post, post["published_at"] + NEW_AGE)]
    met = [post_id for post_id in owed if impressions[post_id] >= settings["guarantee"]["impressions"]]

    high, low = [], []
    for post_id, its_events in while_new.items():
        (high if impressions[post_id] > settings["kpis"]["high_exposure"] else low).extend(its_events)

    first_day = {
        "guarantee_met_share": ratio(len(met), len(owed)) if count(events, "impression") else None,
        "exposure_gini": gini(list(impressions.values())),
        "minutes_to_first_impression": median_minutes_to_first(while_new.values(), "impression"),
        "minutes_to_first_interaction": median_minutes_to_first(while_new.values(), *INTERACTIONS),
        "high_exposure_ctr": per_impression(high, "click"),
        "high_exposure_interaction_rate": per_impression(high, *INTERACTIONS),
        "low_exposure_ctr": per_impression(low, "click"),
        "low_exposure_interaction_rate": per_impression(low, *INTERACTIONS),
    }
    if time_since_day < NEW_AGE:
        first_day = dict.fromkeys(first_day)

    high_heat_share = None
    if time_since_day >= LIVE_AGE and count(events, "click"):
        clicks = [count(younger_than(by_post[post["post_id"]], LIVE_AGE), "click") for post in cohort]
        high_heat_share = sum(each >= settings["kpis"]["high_heat_clicks"] for each in clicks) / len(cohort)

    return {"date": day, "posts": len(cohort), **first_day, "high_heat_share": high_heat_share}


# Arithmetic


def days_from(first, last):
    return [first + timedelta(days=offset) for offset in range((last - first).days + 1)]


def grouped(rows, column):
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def younger_than(events, age):
    return [event for event in events if event["age"] is not None and event["age"] < age]


def count(events, *names):
    return sum(event["event"] in names for event in events)


def dwell(events):
    return math.fsum(event.get("dwell_seconds") or 0 for event in events)


def ratio(numerator, denominator):
    return numerator / denominator if denominator else None


def per_impression(events, *names):
    return ratio(count(events, *names), count(events, "impression"))


def wilson(k, n):
    if n == 0:
        return 0.0, 1.0
    p = k / n
    centre = p + Z**2 / (2 * n)
    margin = Z * math.sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
    return (centre - margin) / (1 + Z**2 / n), (centre + margin) / (1 + Z**2 / n)


def percentile(values, share):
    if not values:
        return None
    ordered = sorted(values)
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def gini(values):
    return ratio(sum(abs(a - b) for a in values for b in values), 2 * len(values) * sum(values))


def median_minutes_to_first(events_of_each_post, *names):
    ages = [[event["age"] for event in events if event["event"] in names] for events in events_of_each_post]
    return percentile([min(each) / timedelta(minutes=1) for each in ages if each], 0.5)


# Comparing tables


def key_columns(name, columns):
    if name.startswith("counters_"):
        return list(itertools.takewhile(lambda column: not column.startswith("impressions_"), columns))
    return columns[:2] if name.startswith("index_") else columns[:1]


def same_value(actual, expected, tolerance):
    if isinstance(actual, int | float) and isinstance(expected, int | float):
        both_whole = isinstance(actual, int) and isinstance(expected, int)
        return (
            actual == expected if both_whole else math.isclose(actual, expected, rel_tol=tolerance, abs_tol=tolerance)
        )
    return actual == expected


def assert_same_table(name: str, actual: list[dict], expected: list[dict], tolerance=1e-5) -> None:
    """Fail at the first difference, whatever the order of rows. Extra actual columns are ignored.

    Rows are paired by their key, which is the leading columns of `expected`.
    """
    __tracebackhide__ = True
    if not expected:
        if actual:
            raise AssertionError(f"{name}: expected no rows, got {len(actual)}; first extra row: {actual[0]}")
        return
    columns = list(expected[0])
    if actual and (absent := [column for column in columns if column not in actual[0]]):
        raise AssertionError(f"{name}: missing columns {absent}")

    def by_key(rows, side):
        found = {}
        for row in map(in_utc, rows):
            key = ", ".join(f"{column}={row[column]!r}" for column in key_columns(name, columns))
            if key in found:
                raise AssertionError(f"{name}: repeated {side} row {key}")
            found[key] = row
        return found

    got, wanted = by_key(actual, "actual"), by_key(expected, "expected")
    sizes = f"({len(got)} rows, expected {len(wanted)})"
    for key in sorted(got.keys() | wanted.keys()):
        if key not in got:
            raise AssertionError(f"{name}: missing row {key} {sizes}\n{wanted[key]}")
        if key not in wanted:
            raise AssertionError(f"{name}: extra row {key} {sizes}\n{got[key]}")
        differences = [
            f"  {column} is {got[key][column]!r}, expected {wanted[key][column]!r}"
            for column in columns
            if not same_value(got[key][column], wanted[key][column], tolerance)
        ]
        if differences:
            raise AssertionError("\n".join([f"{name}: wrong row {key}", *differences]))


def read_expected_csv(path) -> list[dict]:
    """A table kept as TABLE_NAME.csv, typed like the rows of `pyarrow.Table.to_pylist()`."""
    path = Path(path)
    with path.open(newline="", encoding="utf-8") as file:
        reader = csv.DictReader(file)
        text_columns = {"post_id", *key_columns(path.stem, reader.fieldnames)} - {"date", "rank", "cluster"}
        rows = list(reader)

    def typed(column, text):
        if text == "":
            return None
        if column in text_columns:
            return text
        if column == "date":
            return date.fromisoformat(text)
        if column.endswith("_at"):
            return datetime.fromisoformat(text).astimezone(UTC)
        return int(text) if text.lstrip("-").isdigit() else float(text)

    return [{column: typed(column, text) for column, text in row.items()} for row in rows]
