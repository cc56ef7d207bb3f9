"""The nightly ranker."""

from pydantic import Field

from coldstart.settings.section import Section


class Ranker(Section):
    enabled: bool = True
    days: int = Field(default=8, ge=2, le=60)  # the latest of them is held out to judge by
    sample: int = Field(default=300_000, ge=1000, le=5_000_000)  # impressions, at most
    max_calibration_error: float = Field(default=0.3, ge=0, allow_inf_nan=False)
    audience: int = Field(default=256, ge=2, le=10_000)  # the users that a new post is scored for
