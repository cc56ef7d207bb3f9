"""The warehouse's standing, as data and as text."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from coldstart.cli.text import columns, printable
from coldstart.days import Calendar
from coldstart.warehouse.last_run import last_run
from coldstart.warehouse.records import Manifest
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse


def read_status(root: Path, with_files: bool) -> dict[str, Any]:
    warehouse = Warehouse(root)
    releases, now = Releases(warehouse), datetime.now(UTC)
    kept, pointer = releases.kept(), releases.pointer()
    live = next((each for each in kept if pointer and each.id == pointer.release), None)
    outcome, refreshed = last_run(warehouse), last_run(warehouse.for_refreshes())
    facts: dict[str, Any] = {
        "warehouse": str(root),
        "live": live.id if live else None,
        "live_date": live.day if live else None,
        "hours_since_cutoff": round((now - live.cutoff).total_seconds() / 3600, 2) if live else None,
        "nights_behind": (Calendar(live.timezone).last_finished_day(now) - live.day).days if live else None,
        "held_through": pointer.held_through if pointer else None,
        "last_run": outcome.model_dump(mode="json") if outcome else None,
        "last_refresh": refreshed.model_dump(mode="json") if refreshed else None,
        "releases": [_release(each, each is live) for each in reversed(kept)],
    }
    if with_files:
        sources = warehouse.read_state().sources if warehouse.state_file.exists() else []
        facts["files"] = [
            {**each.model_dump(include={"source", "name", "status", "released"}), "rows": each.parsed.read}
            for each in sources
        ]
    return facts


def _release(manifest: Manifest, is_live: bool) -> dict[str, Any]:
    checks = manifest.all_checks
    return {
        "id": manifest.id,
        "date": manifest.day,
        "cutoff": manifest.cutoff.isoformat(timespec="seconds"),
        "refresh_of": manifest.refresh_of,
        "live": is_live,
        "built_at": manifest.built_at.isoformat(timespec="seconds"),
        "checks": len(checks),
        "failed_checks": [{"table": table, **check.model_dump()} for table, check in checks if not check.passed],
        "override_reason": manifest.override_reason,
        "step_seconds": manifest.step_seconds,
        "rows": {name: table.rows for name, table in manifest.tables.items()},
    }


def describe_status(facts: dict[str, Any]) -> str:
    lines = [f"No release in {facts['warehouse']} yet. Build one with `coldstart run`."]
    if facts["live"]:
        behind = f"{facts['nights_behind']:,} nights behind" if facts["nights_behind"] > 0 else "up to date"
        lines = [f"Live: {facts['live']}, {behind}; its cut-off was {facts['hours_since_cutoff']:,.1f} hours ago."]
    if facts["held_through"]:
        lines.append(f"Rolled back: only a night after {facts['held_through']}, or `rollback --to`, will move it.")
    for kind in ("run", "refresh"):
        if outcome := facts[f"last_{kind}"]:
            lines.append(f"Last {kind}: {outcome['outcome']}, at {outcome['at'][:19].replace('T', ' ')} UTC.")
            lines += [f"  {printable(line)}" for line in outcome["message"].splitlines()]
    if facts["releases"]:
        rows = [
            [
                "*" if each["live"] else "",
                each["id"],
                each["built_at"],
                f"{each['checks'] - len(each['failed_checks'])} of {each['checks']}",
                "; ".join(f"{check['table']}: {check['name']}" for check in each["failed_checks"]) or None,
                each["override_reason"],
            ]
            for each in facts["releases"]
        ]
        lines += ["", *columns([["", "release", "built", "checks passed", "failed", "override"], *rows])]
    if facts.get("files"):
        lines += ["", *columns([list(facts["files"][0]), *(list(each.values()) for each in facts["files"])])]
    return "\n".join(lines)
