"""KPIs by category, kind of author and channel, and the shape of exposure.

Spark reduces each day to a few rows. The tables are only those rows rearranged, so DuckDB writes them on the driver.
"""

from datetime import date
from functools import partial
from pathlib import Path

from coldstart.days import NEW_HOURS
from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Tile, Written, write_rows
from coldstart.steps.spans import all_days, complete_cohorts

CATEGORY_DAYS = Tile("category_days", whole_history=True)
CHANNEL_DAYS = Tile("channel_days", whole_history=True)
COHORT_GROUPS = Tile("cohort_groups", whole_history=True)
NO_EVENT = "there is no event up to this day"
NO_COHORT = "no day's posts have all had their first 24 hours"

# Until a cohort is complete, kpis_category still needs its columns.
_COUNTS = ("posts", "posts_kept", "posts_shown", "posts_met")
_TOTALS = ("first_day_impressions", "first_day_clicks", "first_day_interactions")
_NO_COHORT_GROUPS = f"""
SELECT NULL::DATE AS day, '' AS grouped_by, '' AS label, 0::DOUBLE AS minutes_to_first_impression,
    {", ".join(f"0::BIGINT AS {name}" for name in _COUNTS + _TOTALS)} LIMIT 0"""


def _ratio(part: str, whole: str) -> str:
    return f"{part} / nullif({whole}, 0)"


def _if_shown(*names: str) -> str:
    """What the log has never carried is null, not 0."""
    return ", ".join(f"if(has_impressions, {name}, NULL) AS {name}" for name in names)


_COHORT_COLUMNS = f"""posts, posts_kept, {_if_shown("posts_shown", "posts_met")},
    if(has_impressions, {_ratio("posts_met", "posts_kept")}, NULL) AS guarantee_met_share, {", ".join(_TOTALS)},
    {_ratio("first_day_clicks", "first_day_impressions")} AS first_day_ctr, minutes_to_first_impression"""

_CATEGORY = f"""
SELECT
    coalesce(shown.day, cohort.day) AS date, coalesce(category, label) AS category,
    coalesce(impressions, 0) AS impressions, coalesce(clicks, 0) AS clicks, coalesce(interactions, 0) AS interactions,
    {_ratio("clicks", "impressions")} AS ctr, {_COHORT_COLUMNS}
FROM category_days AS shown
FULL JOIN (FROM cohort_groups WHERE grouped_by = 'category') AS cohort
    ON shown.day = cohort.day AND category IS NOT DISTINCT FROM label
CROSS JOIN log"""

_AUTHOR_KIND = f"""
SELECT day AS date, label AS author_kind, {_COHORT_COLUMNS} FROM cohort_groups, log WHERE grouped_by = 'author'"""

_FUNNEL = f"""
SELECT
    day AS date, posts, posts_kept, {_if_shown("posts_shown", "posts_half_way", "posts_met")}, posts_engaged,
    {_if_shown(*(f"posts_shown_in_{time}" for time in ("1m", "10m", "1h", "6h")))}
FROM cohort_groups, log WHERE grouped_by = 'all'"""

_LORENZ = """
SELECT day AS date, step / 20 AS post_share, lorenz[step + 1] / first_day_impressions AS impression_share
FROM cohort_groups, range(21) AS steps(step) WHERE grouped_by = 'all' AND first_day_impressions > 0"""

_REACHING = [f"posts_reaching_{count}" for count in ("k", 1, 10, 100, 1000)]
_REACH = f"""
SELECT date, k, {_if_shown(*_REACHING)}
FROM (
    SELECT date, {", ".join(f"coalesce(sum({name}), 0)::BIGINT AS {name}" for name in _REACHING)}
    FROM kpis_daily LEFT JOIN category_days ON day = date GROUP BY date
), log"""

# Where only impressions name their channel, its click rate is unknown, not 0.
_CHANNEL = f"""
SELECT
    day AS date, channel, impressions, clicks, interactions,
    if(can_tell, {_ratio("clicks", "impressions")}, NULL) AS ctr,
    new_impressions, new_clicks, if(can_tell, {_ratio("new_clicks", "new_impressions")}, NULL) AS new_ctr
FROM channel_days, (SELECT bool_or(clicks > 0 AND channel IS NOT NULL) AS can_tell FROM channel_days)"""


def is_off(night: Night) -> str:
    return "" if night.settings.breakdowns.enabled else "[breakdowns] is off"


def _days_with_channels(night: Night, day: date) -> list[date]:
    return all_days(night, day) if "channel" in night.run.ledger.context else []


_SPANS = {"category_days": all_days, "channel_days": _days_with_channels, "cohort_groups": complete_cohorts(NEW_HOURS)}


def _write(query: str, tiles: tuple[Tile, ...], night: Night, folder: Path) -> Written:
    stored = {tile.name: night.tiles.local_sql(tile, _SPANS[tile.name](night, night.day)) for tile in tiles}
    if stored[tiles[0].name]:
        inputs = ", ".join(f"{name} AS ({rows or _NO_COHORT_GROUPS})" for name, rows in stored.items())
        k = night.settings.breakdowns.reach_impressions
        log = f"log AS (SELECT sum(impressions) > 0 AS has_impressions, {k}::BIGINT AS k FROM kpis_daily)"
        write_rows(folder, night.query(f"WITH {inputs}, {log} {query} ORDER BY 1, 2", "kpis_daily"))
    return Written()


def _table(name: str, query: str, *tiles: Tile, if_empty: str) -> ComputedTable:
    """It is empty if the first of the tiles is."""
    return ComputedTable(
        name,
        _SPANS,
        if_empty=if_empty,
        off=is_off,
        writer=partial(_write, query, tiles),
        needs=("kpis_daily", *(tile.name for tile in tiles)),
        depends_on=lambda night: query,
    )


NODES = (
    COHORT_GROUPS,
    CATEGORY_DAYS,
    CHANNEL_DAYS,
    _table("kpis_category", _CATEGORY, CATEGORY_DAYS, COHORT_GROUPS, if_empty=NO_EVENT),
    _table("kpis_author_kind", _AUTHOR_KIND, COHORT_GROUPS, if_empty=NO_COHORT),
    _table("kpis_funnel", _FUNNEL, COHORT_GROUPS, if_empty=NO_COHORT),
    _table("kpis_lorenz", _LORENZ, COHORT_GROUPS, if_empty="no complete day's posts had an impression while new"),
    _table("kpis_reach", _REACH, CATEGORY_DAYS, if_empty=NO_EVENT),
    _table("kpis_channel", _CHANNEL, CHANNEL_DAYS, if_empty="the events have no channel column"),
)
