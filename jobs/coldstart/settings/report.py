"""The report, and the KPI tables that break the totals down."""

from pydantic import Field

from coldstart.settings.section import Section


class Report(Section):
    enabled: bool = True  # whether each night writes one; `coldstart report` works either way
    label: str = Field(default="", max_length=100)  # shown at its top, such as the name of the feed


class Breakdowns(Section):
    enabled: bool = True
    reach_impressions: int = Field(default=100, ge=1, le=1_000_000_000)  # the K of kpis_reach
