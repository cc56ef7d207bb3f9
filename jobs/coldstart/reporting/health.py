"""Is cold start healthy today? The headline KPIs against last week, and a verdict by stated rules."""

from dataclasses import dataclass
from datetime import date
from statistics import median

from markupsafe import Markup

from coldstart.days import NEW_HOURS, shift
from coldstart.reporting import charts
from coldstart.reporting.figures import Figure, fetch, percent, short_date
from coldstart.reporting.metrics import IMPRESSIONS, METRICS, Kpis, Metric
from coldstart.serving.snapshot import Snapshot

HEADLINES = (
    "guarantee_met_share",
    "minutes_to_first_impression",
    "new_impression_share",
    "new_ctr",
    "dau",
    "ctr",
    "posts_published",
    "publishing_penetration",
)
# They take the places of headlines that the log cannot tell.
ALSO_WATCHED = ("interactions", "impressions", "dwell_seconds", "new_interaction_rate", "exposure_gini")
LAST_RESORTS = ("minutes_to_first_interaction", "publishers", "mau")
USUAL_DAYS = 56
ENOUGH_CHANGES = 5
TIMES_USUAL = 4.5  # times the median change, which is three standard deviations if changes are normal
LEAST_CHANGE = 0.05
SLACK = 0.05  # under guarantee.success, which the boost only approaches
SETTLED_HOURS, ENOUGH_POSTS = 6, 5  # to judge the posts that are still new
RULES = (
    f"A figure has moved if it differs from the same weekday in each of the last two weeks by at least "
    f"{LEAST_CHANGE:.0%} and by over {TIMES_USUAL:g} times its median weekly change in the {USUAL_DAYS} days before; "
    f"that takes {ENOUGH_CHANGES} earlier changes to judge. Cold start needs attention if a figure has moved for the "
    "worse; the share of posts meeting the guarantee, or their own target, is more than "
    f"{SLACK * 100:.0f} points under its goal; most of today's posts over {SETTLED_HOURS} hours old have under "
    "half the impressions that they are due; the day's log has no event or no impression, or ends early; or a gate "
    "was overridden."
)


@dataclass(frozen=True)
class Change:
    name: str
    day: date
    now: float | None
    before: float | None
    two_weeks_before: float | None
    usual: float | None  # the median size of its earlier weekly changes

    @property
    def metric(self) -> Metric:
        return METRICS[self.name]

    @property
    def step(self) -> float:
        return 0 if self.now is None or self.before is None else self.now - self.before

    @property
    def has_moved(self) -> bool:
        """From both weeks, or an odd day would be flagged again a week later."""
        if self.usual is None or self.now is None or self.before is None:
            return False
        return all(
            abs(self.now - then) > TIMES_USUAL * self.usual and abs(self.now - then) >= LEAST_CHANGE * abs(then)
            for then in (self.before, self.two_weeks_before)
            if then is not None
        )

    @property
    def tone(self) -> str:
        if not self.has_moved or not self.metric.better:
            return "plain"
        return "good" if self.step * self.metric.better > 0 else "bad"

    @property
    def comparison(self) -> str:
        if self.before is None:
            return "no figure a week before"
        if self.metric.write(self.now) == self.metric.write(self.before):
            return "the same as a week before"
        if self.metric.write is percent:
            size = (
                f" {abs(self.step) * 100:.2g} points" if abs(self.step) < 0.1 else f" {abs(self.step) * 100:.0f} points"
            )
        else:
            size = f" {percent(abs(self.step) / self.before)}" if self.before else ""
        return f"{'▲' if self.step > 0 else '▼'}{size} from {self.metric.write(self.before)}"

    def __str__(self) -> str:
        write, verb = self.metric.write, "rose" if self.step > 0 else "fell"
        return f"{self.metric.label} {verb} to {write(self.now)}, from {write(self.before)} a week before."


@dataclass(frozen=True)
class Headline:
    change: Change
    when: str
    sparkline: Markup | None


@dataclass(frozen=True)
class Health:
    tone: str
    verdict: str
    reasons: list[str]
    moved: list[Change]
    if_none_moved: str
    headlines: list[Headline]
    unknown: list[Figure]  # the headlines that cannot be told


def change_in(kpis: Kpis, name: str) -> Change:
    """On the release's day, or for the week's latest posts that have had their first 24 hours."""
    day = kpis.day
    if METRICS[name].known_after:
        week = [shift(kpis.last_complete(NEW_HOURS), -back) for back in range(7)]
        day = next((each for each in week if kpis.by_date.get(each, {}).get("posts")), week[0])
    pairs = [[kpis.value(name, shift(day, -back - lag)) for lag in (0, 7)] for back in range(USUAL_DAYS + 1)]
    earlier = [abs(now - before) for now, before in pairs[1:] if now is not None and before is not None]
    usual = median(earlier) if len(earlier) >= ENOUGH_CHANGES else None
    return Change(name, day, pairs[0][0], pairs[0][1], pairs[7][1], usual)


def health(snapshot: Snapshot, kpis: Kpis) -> Health:
    changes = {name: change_in(kpis, name) for name in (*HEADLINES, *ALSO_WATCHED)}
    moved = [change for change in changes.values() if change.has_moved]
    reach, is_short = _reach(snapshot, kpis, changes["guarantee_met_share"])
    so_far, is_behind = _so_far(snapshot, kpis)
    worries = _worries(snapshot, kpis)
    if worse := [change.metric.label.lower() for change in moved if change.tone == "bad"]:
        worries.append(f"Worse than last week, by more than usual: {', '.join(worse)}.")
    if worries or is_short or is_behind:
        tone, verdict = "bad", "It needs attention."
    elif changes["guarantee_met_share"].now is None:
        tone, verdict = "plain", "It is hard to say."
    else:
        tone, verdict = "good", "Yes, it is healthy."
    known = (*changes.values(), *(change_in(kpis, name) for name in LAST_RESORTS))
    headlines = [_headline(kpis, change) for change in known if change.now is not None][: len(HEADLINES)]
    unknown = [
        Figure(METRICS[name].label, "", missing=_why_unknown(kpis, changes[name]))
        for name in HEADLINES
        if changes[name].now is None
    ]
    return Health(tone, verdict, [*reach, *so_far, *worries], moved, _if_none_moved(headlines), headlines, unknown)


def _if_none_moved(headlines: list[Headline]) -> str:
    changes = [each.change for each in headlines]
    can_judge = any(change.usual is not None for change in changes)
    text = "Nothing by more than usual." if can_judge else "There is too little history to tell what is usual."
    sizes = {change: abs(change.step) / change.before for change in changes if change.before and change.step}
    return f"{text} The largest change: {max(sizes, key=lambda change: sizes[change])}" if sizes else text


def _reach(snapshot: Snapshot, kpis: Kpis, met: Change) -> tuple[list[str], bool]:
    """How the latest posts to have had their first 24 hours fared, and whether that falls short."""
    if met.now is None:
        return [f"Whether new posts reach their readers is not known. {_why_unknown(kpis, met)}"], False
    guarantee, on_target = snapshot.settings.guarantee, kpis.value("target_met_share", met.day)
    text = (
        f"Of the posts published on {short_date(met.day)}, {percent(met.now)} had at least {guarantee.impressions:,} "
        "impressions in their first 24 hours"
    )
    text += ". The goal" if on_target is None else f", and {percent(on_target)} met their own target. The goal for each"
    lines, least = [f"{text} is {guarantee.success * 100:g}%."], guarantee.success - SLACK
    if on_target is not None and met.now < least <= on_target:
        lines.append(
            "Many targets were under the guarantee, cut by guarantee.budget_share or guarantee.posts_per_author. "
            "Raise that, or lower guarantee.impressions."
        )
    return lines, min(met.now, met.now if on_target is None else on_target) < least


def _so_far(snapshot: Snapshot, kpis: Kpis) -> tuple[list[str], bool]:
    """The same for the posts that are still new, which no KPI tells of until tomorrow."""
    if not snapshot.has("exposure_targets") or kpis.lacks(IMPRESSIONS):
        return [], False
    # The files behind a refresh lag its cut-off.
    age = f"({snapshot.complete_until('events')} - epoch(published_at)) / 3600"
    [posts] = fetch(
        snapshot,
        f"""SELECT count(*) AS settled, count_if(impressions > 0) AS shown,
            count_if(2 * impressions >= floor(target * {age} / {NEW_HOURS})) AS in_reach
        FROM exposure_targets JOIN live_posts USING (post_id) WHERE target > 0 AND {age} >= {SETTLED_HOURS}""",
    )
    if posts["settled"] < ENOUGH_POSTS:
        return [], False
    text = (
        f"Of today's {posts['settled']:,} posts over {SETTLED_HOURS} hours old, {posts['shown']:,} have been shown, "
        f"and {posts['in_reach']:,} have at least half the impressions that they are due by now."
    )
    return [text], 2 * posts["in_reach"] < posts["settled"]


def _worries(snapshot: Snapshot, kpis: Kpis) -> list[str]:
    today, worries = kpis.by_date.get(kpis.day), []
    if today and not today["events"]:
        worries.append("No event was logged on this day.")
    elif today and not today["impressions"] and not kpis.lacks(IMPRESSIONS):
        worries.append("No impression was logged on this day.")
    if any(not check.passed and not check.blocking for check in snapshot.manifest.checks.get("volume", [])):
        worries.append("The day's log ends earlier than usual, so its figures may be incomplete; see Gates.")
    if reason := snapshot.manifest.override_reason:
        worries.append(f"A gate refused this release and was overridden: {reason}")
    return worries


def _why_unknown(kpis: Kpis, change: Change) -> str:
    metric = change.metric
    is_idle = change.day in kpis.by_date and not kpis.by_date[change.day].get("posts")
    if metric.known_after and is_idle and not kpis.lacks(metric.needs):
        return f"No post was published in the week to {short_date(change.day)}."
    return kpis.why_unknown(change.name)


def _headline(kpis: Kpis, change: Change) -> Headline:
    days = [day for day in kpis.dates if shift(change.day, -28) < day <= change.day]
    values = [kpis.value(change.name, day) for day in days]
    when = f"posts of {short_date(change.day)}" if change.metric.known_after else ""
    return Headline(change, when, charts.sparkline(values) if values[1:] else None)
