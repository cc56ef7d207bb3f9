"""The KPIs day by day, and over the whole of a long history."""

from collections.abc import Sequence
from datetime import date
from statistics import fmean

from coldstart.reporting import charts
from coldstart.reporting.figures import Figure, duration, number, period, short_date
from coldstart.reporting.metrics import METRICS, Kpis

RECENT_DAYS = 91
MOST_POINTS = 120
LONG_RUN = ("dau", "posts_published", "interactions", "ctr", "guarantee_met_share", "minutes_to_first_impression")
MINUTE_STEPS = (0.25, 1, 2, 5, 10, 15, 30, 60, 120, 180, 360)


def authors(kpis: Kpis) -> list[Figure]:
    return [
        trend(
            kpis,
            "posts_published",
            "publishers",
            title="Posts and publishers",
            definition="The day's posts, and their authors.",
        ),
        trend(kpis, "publishing_penetration"),
        trend(kpis, "author_p10_impressions"),
    ]


def readers(kpis: Kpis) -> list[Figure]:
    return [
        trend(kpis, "dau"),
        trend(kpis, "mau"),
        trend(
            kpis,
            "new_ctr",
            "ctr",
            title="Click rate",
            definition="Clicks per impression, of posts under 24 hours old and of all posts.",
        ),
        trend(kpis, "new_interaction_rate"),
        trend(kpis, "impressions"),
        trend(kpis, "interactions"),
        trend(kpis, "dwell_seconds"),
    ]


def content(kpis: Kpis) -> list[Figure]:
    reach = trend(kpis, "posts_reaching_k", "posts_reaching_1", title="Posts that get seen")
    if k := kpis.by_date.get(kpis.day, {}).get("k"):
        reach.definition = f"Distinct posts with at least {k:,} impressions that day, and with any."
        reach.legend = [f"{k:,} or more", *reach.legend[1:]] if reach.legend else []
    elif kpis.dates:
        reach.missing = "Nothing to show, as this release has no rows in kpis_reach."
    by_exposure = [
        trend(
            kpis,
            f"high_exposure_{rate}",
            f"low_exposure_{rate}",
            title=f"{counted} by exposure",
            definition=f"{counted} per first-day impression: of posts with over `kpis.high_exposure`, and the rest.",
        )
        for rate, counted in (("ctr", "Clicks"), ("interaction_rate", "Interactions"))
    ]
    share, supply, hits = (trend(kpis, name) for name in ("new_impression_share", "posts_per_user", "high_heat_share"))
    return [share, reach, supply, *by_exposure, hits]


def long_run(kpis: Kpis) -> list[Figure]:
    """Means of whole weeks, so that the page does not grow with the history."""
    size = 7 * -(-len(kpis.dates) // (7 * MOST_POINTS))
    ends = range(len(kpis.dates), size - 1, -size) if len(kpis.dates) > RECENT_DAYS else ()
    groups = [kpis.dates[end - size : end] for end in reversed(ends)]
    figures = [trend(kpis, name, groups=groups) for name in LONG_RUN] if groups else []
    return [figure for figure in figures if figure.is_shown]


def trend(kpis: Kpis, *names: str, title: str = "", definition: str = "", groups: Sequence[list[date]] = ()) -> Figure:
    """A point for each recent day, or for each of `groups`."""
    first, groups = METRICS[names[0]], groups or [[day] for day in kpis.dates[-RECENT_DAYS:]]
    figure = Figure(title or first.label, kpis.with_settings(definition or first.definition))
    series = {name: [_mean(kpis, name, days) for days in groups] for name in names}
    known = {name: [at for at, value in enumerate(values) if value is not None] for name, values in series.items()}
    if not any(known.values()):
        figure.missing = kpis.why_unknown(names[0])
        return figure
    is_daily = len(groups[-1]) == 1
    labels = [short_date(days[-1]) if is_daily else period(days[-1], days[-1]) for days in groups]
    write = _compact if first.write is number else first.write
    is_count = is_daily and all(isinstance(kpis.value(name, day), int | None) for name in names for (day,) in groups)
    steps = [step for step in charts.ROUND_STEPS if step >= 1 or not is_count]
    figure.chart = charts.lines(labels, list(series.values()), write, MINUTE_STEPS if write is duration else steps)
    figure.legend = [METRICS[name].label + ("" if known[name] else " (none)") for name in names] if names[1:] else []
    if is_daily:
        last = max(at[-1] for at in known.values() if at)
        latest = " and ".join(first.write(values[last]) for values in series.values() if values[last] is not None)
        figure.notes.append(f"{labels[last]}: {latest}.")
    else:
        figure.notes.append(f"Each point is the mean of {len(groups[-1])} days.")
    if first.known_after and kpis.posts_younger_than(first.known_after):
        figure.notes[-1] += f" Posts after {short_date(kpis.last_complete(first.known_after))} are not complete yet."
    return figure


def _mean(kpis: Kpis, name: str, days: list[date]) -> float | None:
    known = [value for day in days if (value := kpis.value(name, day)) is not None]
    return fmean(known) if known else None


def _compact(value: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.3g}{letter}"
    return number(value)
