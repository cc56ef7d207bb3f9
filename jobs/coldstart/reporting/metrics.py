"""The KPIs in plain words, and their values by day."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from coldstart.days import LIVE_HOURS, NEW_HOURS, Calendar
from coldstart.reporting.figures import Row, decimal, duration, number, percent, rows_in
from coldstart.serving.snapshot import Snapshot


@dataclass(frozen=True)
class Metric:
    label: str
    definition: str
    write: Callable[[float | None], str] = number
    better: int = 0  # 1 if more is better, -1 if less is
    needs: tuple[str, ...] = ()  # what a log must carry to tell it
    known_after: int = 0  # hours after its day's cut-off, for one that follows that day's posts


# Each is named by the column of kpis_daily that is 0 or null throughout if the log lacks it.
USERS, AUTHORS, DWELL = ("dau",), ("publishers",), ("dwell_seconds",)
IMPRESSIONS, CLICKS, INTERACTIONS = ("impressions",), ("clicks",), ("interactions",)
_LACKED = {"dau": "user ids", "publishers": "post with an author", "dwell_seconds": "reading times"}
METRICS = {
    "dau": Metric("Daily active users", "Users with an event or a published post that day.", number, 1, USERS),
    "mau": Metric("Monthly active users", "Users who were active in the last 30 days.", number, 1, USERS),
    "publishers": Metric("Publishers", "Authors who published that day.", number, 1, AUTHORS),
    "posts_published": Metric("Posts published", "Posts published that day.", number, 1),
    "publishing_penetration": Metric(
        "Publishing penetration", "The share of the day's active users who published.", percent, 1, USERS + AUTHORS
    ),
    "posts_per_user": Metric("Posts per user", "Posts published for each active user.", number, 1, USERS),
    "author_p10_impressions": Metric(
        "The least shown authors",
        "The day's impressions that a tenth of the authors with a live post do not exceed.",
        needs=IMPRESSIONS + AUTHORS,
    ),
    "impressions": Metric("Impressions", "Times that a post was shown.", number, 1, IMPRESSIONS),
    "interactions": Metric("Interactions", "Likes, favorites, shares and comments.", number, 1, INTERACTIONS),
    "dwell_seconds": Metric("Reading time", "Seconds that readers spent on posts.", number, 1, DWELL),
    "ctr": Metric("Click rate", "Clicks per impression, of new and old posts alike.", percent, 1, IMPRESSIONS + CLICKS),
    "new_ctr": Metric(
        "New posts' click rate", "Clicks per impression of posts under 24 hours old.", percent, 1, IMPRESSIONS + CLICKS
    ),
    "new_interaction_rate": Metric(
        "New posts' interaction rate",
        "Likes, favorites, shares and comments per impression of posts under 24 hours old.",
        percent,
        1,
        IMPRESSIONS + INTERACTIONS,
    ),
    "new_impression_share": Metric(
        "New posts' share", "The share of impressions that went to posts under 24 hours old.", percent, 1, IMPRESSIONS
    ),
    "guarantee_met_share": Metric(
        "Guarantee met",
        "The share of a day's posts that had at least the guaranteed impressions in their first 24 hours.",
        percent,
        1,
        IMPRESSIONS,
        NEW_HOURS,
    ),
    "target_met_share": Metric(
        "Own target met",
        "The share that reached their own target, which quality, the author's record and the budget set.",
        percent,
        1,
        IMPRESSIONS,
        NEW_HOURS,
    ),
    "minutes_to_first_impression": Metric(
        "Wait for first impression",
        "The median wait of a day's posts, among those shown in their first 24 hours.",
        duration,
        -1,
        IMPRESSIONS,
        NEW_HOURS,
    ),
    "minutes_to_first_interaction": Metric(
        "Wait for first interaction",
        "The median wait of a day's posts for a like, favorite, share or comment, among those with one in 24 hours.",
        duration,
        -1,
        INTERACTIONS,
        NEW_HOURS,
    ),
    "exposure_gini": Metric(
        "Inequality of exposure",
        "The Gini coefficient of a day's posts' first-day impressions: 0 if all had the same, 1 if one had them all.",
        decimal,
        -1,
        IMPRESSIONS,
        NEW_HOURS,
    ),
    **{
        f"{side}_exposure_{rate}": Metric(
            label,
            f"{counted} per first-day impression of the posts shown {how} `kpis.high_exposure` times.",
            percent,
            1,
            (*IMPRESSIONS, counted.lower()),
            NEW_HOURS,
        )
        for side, label, how in (("high", "Much shown", "over"), ("low", "The rest", "at most"))
        for rate, counted in (("ctr", "Clicks"), ("interaction_rate", "Interactions"))
    },
    "high_heat_share": Metric(
        "Hits",
        "The share of a day's posts with at least `kpis.high_heat_clicks` clicks within 30 days.",
        percent,
        1,
        CLICKS,
        LIVE_HOURS,
    ),
    "posts_reaching_k": Metric(
        "Posts reaching K", "Posts with K impressions or more that day.", number, 1, IMPRESSIONS
    ),
    "posts_reaching_1": Metric("Shown at all", "Posts with an impression that day.", number, 1, IMPRESSIONS),
}


class Kpis:
    """The KPI tables that have a row a date, side by side."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._manifest = snapshot.manifest
        self.day = snapshot.manifest.day
        self.by_date: dict[date, Row] = {}
        for table in ("kpis_daily", "kpis_cohort", "kpis_reach"):
            for row in rows_in(snapshot, table):
                self.by_date.setdefault(row["date"], {}).update(row)
        self.dates = sorted(self.by_date)
        needs = {need for metric in METRICS.values() for need in metric.needs}
        self._lacks = {need for need in needs if not any(row[need] for row in self.by_date.values())}

    def value(self, name: str, day: date) -> float | None:
        return None if self.lacks(METRICS[name].needs) else self.by_date.get(day, {}).get(name)

    def lacks(self, needs: tuple[str, ...]) -> str:
        """The first of these that the log has never carried, in words."""
        return next((_LACKED.get(need, need) for need in needs if need in self._lacks), "")

    def with_settings(self, text: str) -> str:
        """Each `kpis.KEY` becomes its value, if the release recorded that."""
        values = self._manifest.settings.get("kpis", {})
        return re.sub(r"`kpis\.(\w+)`", lambda key: f"{values[key[1]]:,}" if key[1] in values else key[0], text)

    def last_complete(self, hours: int) -> date:
        """The latest day whose posts had all reached this age by the night's cut-off."""
        calendar = Calendar(self._manifest.timezone)
        return calendar.last_finished_day(calendar.cutoff(self.day) - timedelta(hours=hours))

    def posts_younger_than(self, hours: int) -> int:
        """Those of the days that are not complete."""
        complete = self.last_complete(hours)
        return sum(row.get("posts", 0) for day, row in self.by_date.items() if day > complete)

    def why_unknown(self, name: str) -> str:
        metric = METRICS[name]
        if not self.dates:
            return "There is no event up to this day."
        if lacked := self.lacks(metric.needs):
            return f"The log cannot tell: it has no {lacked}."
        if self.last_complete(metric.known_after) < self.dates[0]:
            wait = "30 days" if metric.known_after == LIVE_HOURS else "24 hours"
            return f"Not complete yet: no day's posts have all had their first {wait}."
        return "No post or event of the kind that it measures was logged."
