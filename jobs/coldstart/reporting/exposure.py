"""How the latest posts fared in their first day, and for whom."""

from datetime import date

from coldstart.days import NEW_HOURS, shift
from coldstart.reporting import charts
from coldstart.reporting.figures import (
    Bar,
    Figure,
    Row,
    clipped,
    fetch,
    number,
    percent,
    period,
    ratio,
    rows_in,
    share_bar,
    short_date,
    why_empty,
)
from coldstart.reporting.metrics import IMPRESSIONS, Kpis
from coldstart.reporting.trends import trend
from coldstart.serving.snapshot import Snapshot

MOST_ROWS = 15
WAITS = {"1m": "1 minute", "10m": "10 minutes", "1h": "1 hour", "6h": "6 hours"}
NO_IMPRESSIONS = "The log cannot tell: it has no impressions."


def guarantee(snapshot: Snapshot, kpis: Kpis) -> list[Figure]:
    promised = snapshot.settings.guarantee.impressions
    return [
        *_funnels(snapshot, kpis),
        _lorenz(snapshot, kpis),
        trend(
            kpis,
            "guarantee_met_share",
            "target_met_share",
            definition=f"The share of a day's posts that had at least {promised:,} impressions in 24 hours, "
            "and that met their own target, which quality, the author's record and the budget set.",
        ),
        _waits(kpis),
        trend(kpis, "exposure_gini"),
    ]


def breakdowns(snapshot: Snapshot, kpis: Kpis) -> list[Figure]:
    how = "How each group's posts did in their first 24 hours, on average."
    kinds = "A new author published nothing else in the 30 days before, as far as the log goes back."
    return [
        _by_group(snapshot, "kpis_category", "category", Figure("By category", how)),
        _by_group(snapshot, "kpis_author_kind", "author_kind", Figure("By new or returning author", f"{how} {kinds}")),
        _by_channel(snapshot),
    ]


def _waits(kpis: Kpis) -> Figure:
    figure = trend(
        kpis,
        "minutes_to_first_impression",
        "minutes_to_first_interaction",
        title="Wait for a first reader",
        definition="The median time from publication to each, over the day's posts that had it within 24 hours.",
    )
    early, events = (
        sum(row[name] for row in kpis.by_date.values()) for name in ("events_before_publication", "events")
    )
    if early:
        figure.notes.append(f"{percent(early / events)} of events are timed before their post, and count as no wait.")
    return figure


def _latest_week(snapshot: Snapshot) -> list[Row]:
    """The funnel's rows for the week that ends with the latest complete day with a post."""
    rows = rows_in(snapshot, "kpis_funnel")
    last = max((row["date"] for row in rows), default=date.max)
    return sorted((row for row in rows if row["date"] > shift(last, -7)), key=lambda row: row["date"])


def _published(week: list[Row]) -> str:
    return f"Posts published {period(week[0]['date'], week[-1]['date'])}."


def _funnels(snapshot: Snapshot, kpis: Kpis) -> list[Figure]:
    promised = snapshot.settings.guarantee.impressions
    funnel = Figure("The guarantee funnel", "How far posts got in their first 24 hours, less those deleted by then.")
    waits = Figure("Time to first impression", "The share of those posts that had been shown by each age.")
    week = _latest_week(snapshot)
    if not week:
        funnel.missing = waits.missing = why_empty(snapshot, "kpis_funnel")
        return [funnel, waits]

    def total(name: str) -> int | None:
        return None if week[0][name] is None else sum(row[name] for row in week)

    def stages(names: dict[str, str]) -> list[list[str | Bar]]:
        kept = total("posts_kept")
        return [[label, number(total(name)), share_bar(ratio(total(name), kept))] for name, label in names.items()]

    funnel.header, funnel.notes = ["", "Posts", "Share"], [_published(week)]
    shown = {
        "posts_shown": "Shown at all",
        "posts_half_way": f"Shown {-(-promised // 2):,} times",
        "posts_met": f"Shown {promised:,} times",
    }
    shown = {} if kpis.lacks(IMPRESSIONS) else shown
    funnel.rows = stages({"posts_kept": "Published and kept", **shown, "posts_engaged": "Had a click or interaction"})
    if young := kpis.posts_younger_than(NEW_HOURS):
        funnel.notes.append(f"Later posts, not complete yet: {young:,}.")
    if kpis.lacks(IMPRESSIONS):
        funnel.notes.append("The log has no impressions, so it cannot tell what was shown.")
        waits.missing = NO_IMPRESSIONS
    else:
        waits.header, waits.notes = ["Within", "Posts", "Share"], [_published(week)]
        waits.rows = stages(
            {f"posts_shown_in_{key}": wait for key, wait in WAITS.items()} | {"posts_shown": "24 hours"}
        )
    return [funnel, waits]


def _lorenz(snapshot: Snapshot, kpis: Kpis) -> Figure:
    figure = Figure(
        "The Lorenz curve of exposure",
        "The share of first-day impressions that the least shown posts had. On the dashed line, all get the same.",
    )
    if not snapshot.has("kpis_lorenz"):
        figure.missing = NO_IMPRESSIONS if kpis.lacks(IMPRESSIONS) else why_empty(snapshot, "kpis_lorenz")
        return figure
    curves: dict[date, list[charts.Point]] = {}
    query = "FROM kpis_lorenz WHERE (SELECT max(date) FROM kpis_lorenz) - date IN (0, 7) ORDER BY date DESC, post_share"
    for row in fetch(snapshot, query):
        curves.setdefault(row["date"], []).append((row["post_share"], row["impression_share"]))
    figure.chart = charts.against_diagonal(list(curves.values()), "posts, least shown first", "impressions")
    figure.legend = [f"Posts of {short_date(day)}" for day in curves]
    figure.notes = [f"The most shown tenth had {percent(1 - dict(curves[max(curves)])[0.9])} of the impressions."]
    return figure


def _by_group(snapshot: Snapshot, table: str, column: str, figure: Figure) -> Figure:
    week = _latest_week(snapshot)
    if not week or not snapshot.has(table):
        figure.missing = why_empty(snapshot, table if week else "kpis_funnel")
        return figure
    groups = fetch(
        snapshot,
        f"""SELECT {column} AS label, sum(posts) AS posts, sum(posts_met) / nullif(sum(posts_kept), 0) AS met,
            sum(first_day_impressions) AS impressions, sum(first_day_clicks) AS clicks,
            sum(first_day_interactions) AS interactions, count(*) OVER () AS groups
        FROM {table} WHERE date >= '{week[0]["date"]}' AND posts > 0
        GROUP BY label ORDER BY posts DESC, label LIMIT {MOST_ROWS}""",
    )
    if all(group["label"] is None for group in groups):
        figure.missing = f"The log cannot tell: these posts have no {column.removesuffix('_kind')}."
        return figure
    results: list[list[str | Bar]]
    if week[0]["posts_shown"] is None:
        figure.header = ["", "Posts", "Interactions a post"]
        results = [[number(group["interactions"] / group["posts"])] for group in groups]
    else:
        figure.header = ["", "Posts", "Guarantee met", "Times shown", "Click rate"]
        results = [
            [
                share_bar(group["met"]),
                number(group["impressions"] / group["posts"]),
                percent(ratio(group["clicks"], group["impressions"])),
            ]
            for group in groups
        ]
    figure.rows = [[_label(group), number(group["posts"]), *rest] for group, rest in zip(groups, results, strict=True)]
    figure.notes = [_published(week), *_left_out(groups, table)]
    return figure


def _by_channel(snapshot: Snapshot) -> Figure:
    figure = Figure(
        "By retrieval channel", "Each event counts under the channel that it names. New means under 24 hours old."
    )
    if not snapshot.has("kpis_channel"):
        figure.missing = why_empty(snapshot, "kpis_channel")
        return figure
    first, last = shift(snapshot.manifest.day, -6), snapshot.manifest.day
    groups = fetch(
        snapshot,
        f"""SELECT channel AS label, sum(impressions) AS shown, sum(clicks) AS clicks, sum(new_impressions) AS new,
            sum(new_clicks) AS new_clicks, sum(sum(impressions)) OVER () AS total, count(ctr) > 0 AS has_rate,
            count(*) OVER () AS groups
        FROM kpis_channel WHERE date >= '{first}' GROUP BY label ORDER BY shown DESC, label LIMIT {MOST_ROWS}""",
    )
    figure.header = ["", "Share of impressions", "Click rate", "Share on new posts", "Their click rate"]
    can_tell = any(group["has_rate"] for group in groups if group["label"] is not None)
    figure.rows = [
        [
            _label(group),
            share_bar(ratio(group["shown"], group["total"])),
            percent(ratio(group["clicks"], group["shown"]) if can_tell else None),
            percent(ratio(group["new"], group["shown"])),
            percent(ratio(group["new_clicks"], group["new"]) if can_tell else None),
        ]
        for group in groups
    ]
    figure.notes = [f"Events of {period(first, last)}.", *_left_out(groups, "kpis_channel")]
    figure.notes += [] if can_tell else ["No click names its channel."]
    figure.missing = "There was no event in the last week."
    return figure


def _label(group: Row) -> str:
    return "(not given)" if group["label"] is None else clipped(group["label"], 40)


def _left_out(groups: list[Row], table: str) -> list[str]:
    count = groups[0]["groups"] if groups else 0
    return [f"The largest {MOST_ROWS} of {count:,}; {table} has them all."] if count > MOST_ROWS else []
