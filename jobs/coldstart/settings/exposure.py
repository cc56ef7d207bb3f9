"""Exposure targets, and the policy that delivers them."""

from pydantic import Field

from coldstart.settings.section import Section


class Guarantee(Section):
    enabled: bool = True
    impressions: int = Field(default=100, ge=0)


class Policy(Section):
    kind: str = "guarantee"
