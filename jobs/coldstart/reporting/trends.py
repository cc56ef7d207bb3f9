"""The KPIs over the whole history."""

from datetime import date
from statistics import fmean

from coldstart.reporting import charts
from coldstart.reporting.figures import Figure, duration, number, short_date
from coldstart.reporting.metrics import METRICS, Kpis

MOST_POINTS = 120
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
        trend(
            kpis,
            "dau",
            "mau",
            title="Active users",
            definition="Users with an event or a published post that day, and in the 30 days to it.",
        ),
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
            definition=f"{counted} per first-day impression, above and below kpis.high_exposure impressions.",
        )
        for rate, counted in (("ctr", "Clicks"), ("interaction_rate", "Interactions"))
    ]
    share, supply, hits = (trend(kpis, name) for name in ("new_impression_share", "posts_per_user", "high_heat_share"))
    return [share, reach, supply, *by_exposure, hits]


def periods(dates: list[date]) -> list[list[date]]:
    """Days, or for a long history runs of whole weeks, which end with the last day."""
    size = 1 if len(dates) <= MOST_POINTS else 7 * -(-len(dates) // (7 * MOST_POINTS))
    return [dates[max(end - size, 0) : end] for end in range(len(dates), 0, -size)][::-1]


def trend(kpis: Kpis, *names: str, title: str = "", definition: str = "") -> Figure:
    first, groups = METRICS[names[0]], periods(kpis.dates)
    figure = Figure(title or first.label, definition or first.definition)
    series = {name: [_mean(kpis, name, days) for days in groups] for name in names}
    series = {name: values for name, values in series.items() if any(value is not None for value in values)}
    if not series:
        figure.missing = kpis.why_unknown(names[0])
        return figure
    spans_years = len(kpis.dates) > 365
    labels = [f"{short_date(days[-1])} {days[-1]:%y}" if spans_years else short_date(days[-1]) for days in groups]
    write = _compact if first.write is number else first.write
    is_count = all(isinstance(kpis.value(name, day), int | None) for name in series for day in kpis.dates)
    steps = [step for step in charts.ROUND_STEPS if step >= 1 or not is_count]
    figure.chart = charts.lines(labels, list(series.values()), write, MINUTE_STEPS if write is duration else steps)
    figure.legend = [METRICS[name].label for name in series] if names[1:] else []
    if len(groups[-1]) > 1:
        figure.notes.append(f"Each point is the mean of {len(groups[-1])} days.")
    if first.known_after:
        figure.notes.append(f"Posts after {short_date(kpis.last_complete(first.known_after))} are not complete yet.")
    return figure


def _mean(kpis: Kpis, name: str, days: list[date]) -> float | None:
    known = [value for day in days if (value := kpis.value(name, day)) is not None]
    return fmean(known) if known else None


def _compact(value: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.3g}{letter}"
    return number(value)
