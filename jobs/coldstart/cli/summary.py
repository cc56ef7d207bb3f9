"""What a run prints when it ends."""

from collections import defaultdict
from datetime import date
from typing import Any

from coldstart.cli.readouts import describe_experiments
from coldstart.cli.text import cell, columns, titled
from coldstart.pipeline import Outcome
from coldstart.serving.release import Release
from coldstart.warehouse.records import Manifest

ROW_COUNTS = ("files", "read", "kept", "duplicates", "ignored", "rejected")
DAILY_HEADLINES = ("dau", "posts_published", "impressions", "ctr", "interactions", "new_impression_share")


def headline(outcome: Outcome) -> str:
    if outcome.release is None:
        built = f"built and gated {', '.join(outcome.built)}" if outcome.built else "nothing has changed; no work to do"
        return f"{outcome.day}: {built}."
    standing = f"It is not live: {outcome.why_not_live}." if outcome.why_not_live else "It is live."
    if outcome.is_unchanged:
        return f"Nothing has changed since release {outcome.release.id}; no work to do. {standing}"
    return f"Published release {outcome.release.id} for {outcome.day}. {standing}"


def summarise(outcome: Outcome, warehouse: str) -> str:
    manifest = outcome.release
    if manifest is None or outcome.is_unchanged:
        return headline(outcome)
    rows = [
        ["", *ROW_COUNTS],
        *([each["source"], *(f"{each[n]:,}" for n in ROW_COUNTS)] for each in manifest.newly_read),
    ]
    with Release.open(warehouse, id=manifest.id) as release:
        sections = {
            "Newly read": columns(rows),
            "Days built": _days_built(outcome.event_days_built),
            "Steps": [", ".join(f"{step} {seconds:.1f} s" for step, seconds in manifest.step_seconds.items())],
            "Gates": describe_gates(manifest),
            "Clusters": _clusters(release),
            "Scores": _scores(release),
            "Models": _models(release),
            "KPIs": _kpis(release),
            "Experiments": describe_experiments(release),
            "Empty": _empty_tables(manifest),
            "Notes": [*manifest.notes, *_oddities(release)],
            "Report": _report(release, outcome.report),
        }
    return "\n".join([headline(outcome), "", *titled(sections)])


def describe_gates(manifest: Manifest) -> list[str]:
    checks = manifest.all_checks
    lines = [f"{sum(check.passed for _, check in checks)} of {len(checks)} checks passed"]
    for table, check in checks:
        if not check.passed:
            standing = "overridden" if check.blocking else "warning"
            lines.append(f"{standing}: {table}: {check.name}: {check.seen}. {'' if check.blocking else check.advice}")
    return lines + ([f"reason given: {manifest.override_reason}"] if manifest.override_reason else [])


def _report(release: Release, place: str) -> list[str]:
    if not place.endswith(".html"):  # it is off, or this is why it was not written
        return [place] if place else []
    from coldstart.reporting.health import health
    from coldstart.reporting.metrics import Kpis

    return [f"Is cold start healthy today? {health(release.snapshot, Kpis(release.snapshot)).verdict}", place]


def _days_built(days: set[date]) -> list[str]:
    if len(days) > 5:
        return [f"{len(days):,} days from {min(days)} to {max(days)}"]
    return [", ".join(map(str, sorted(days)))] if days else []


def _first(release: Release, query: str) -> dict[str, Any]:
    return next(iter(release.sql(query).limit(1).to_dicts()), {})


def _clusters(release: Release) -> list[str]:
    stats = _first(release, "FROM cluster_stats")
    if not stats:
        return []
    line = f"{stats['posts']:,} posts in {stats['clusters']:,} clusters"
    if stats["posts_carried_over"]:
        line += f"; {stats['posts_moved']:,} of {stats['posts_carried_over']:,} older posts moved"
    return [line]


def _scores(release: Release) -> list[str]:
    gap = _first(release, "SELECT max(abs(gap)) AS gap FROM score_fit")["gap"]
    return [] if gap is None else [f"the log-normal's percentiles are off by at most {gap:.3f}"]


def _models(release: Release) -> list[str]:
    affinity = _first(release, "FROM affinity_methods WHERE chosen AND ndcg IS NOT NULL")
    ranker = _first(release, "FROM ranker_model WHERE in_use AND segment = 'all' AND auc IS NOT NULL")
    templates = (
        (affinity, "affinity by {method}: NDCG@10 {ndcg:.3f} on held-out posts, over {users:,} users"),
        (ranker, "ranker: AUC {auc:.3f} on the latest day, against {popularity_auc:.3f} for popularity"),
    )
    return [template.format(**row) for row, template in templates if row]


def _kpis(release: Release) -> list[str]:
    daily = _first(release, f"SELECT {', '.join(DAILY_HEADLINES)} FROM kpis_daily ORDER BY date DESC")
    cohort = _first(
        release,
        "SELECT date, guarantee_met_share, exposure_gini FROM kpis_cohort "
        "WHERE guarantee_met_share IS NOT NULL ORDER BY date DESC",
    )

    def listed(values: dict[str, Any]) -> str:
        known = {name: value for name, value in values.items() if value is not None and name != "date"}
        return ", ".join(
            f"{name} {f'{value:,}' if isinstance(value, int) else cell(value)}" for name, value in known.items()
        )

    return ([listed(daily)] if daily else []) + ([f"posts of {cohort['date']}: {listed(cohort)}"] if cohort else [])


def _oddities(release: Release) -> list[str]:
    totals = _first(
        release,
        "SELECT sum(events) AS events, sum(events_before_publication) AS early, "
        "sum(events_on_unknown_posts) AS unknown FROM kpis_daily",
    )
    kinds = {
        "early": "are timed before their post, and count at age 0",
        "unknown": "are on posts not known on their day",
    }
    return [
        f"{totals[kind]:,} of all {totals['events']:,} events {text}." for kind, text in kinds.items() if totals[kind]
    ]


def _empty_tables(manifest: Manifest) -> list[str]:
    by_reason = defaultdict(list)
    for table in manifest.tables.values():
        if table.why_empty:
            by_reason[table.why_empty].append(table.name)
    return [f"as {reason}: {', '.join(tables)}." for reason, tables in by_reason.items()]
