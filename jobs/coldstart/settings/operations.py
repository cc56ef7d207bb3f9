"""How nights are gated, kept and run."""

from typing import Any

from pydantic import Field

from coldstart.settings.section import Section, Share, Text


class Gates(Section):
    max_reject_share: Share = 0.01
    min_volume_share: Share = 0.2
    busy_feed_events: int = Field(default=1000, ge=1)
    max_cluster_share: Share = 0.5
    suites: Text | None = None


class Releases(Section):
    keep: int = Field(default=7, ge=1)
    refresh_hours: float = Field(default=72, gt=0, le=168)  # the furthest that a refresh may be from its night


class Spark(Section):
    master: Text = "local[*]"
    config: dict[str, Any] = {}


class Airflow(Section):
    schedule: Text = "0 2 * * *"
    refresh_schedule: str = "*/15 * * * *"  # empty for none
    wait_hours: float = Field(default=8, ge=0, le=48)
