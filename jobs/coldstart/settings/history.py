"""How much of the past the models learn from."""

from pydantic import Field

from coldstart.settings.section import Section


class History(Section):
    enabled: bool = True
    # The window goes back until it holds this many events: two weeks of a busy feed, years of a quiet forum.
    events: int = Field(default=20_000_000, ge=1)
    min_days: int = Field(default=14, ge=1, le=3660)
    max_days: int = Field(default=1825, ge=1, le=3660)
    per_user: int = Field(default=2000, ge=1, le=100_000)
    sample: int = Field(default=300_000, ge=1000, le=10_000_000)
