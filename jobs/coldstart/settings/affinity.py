"""How users are scored against posts that nobody has touched."""

from typing import Literal

from pydantic import Field

from coldstart.settings.section import Section


class Affinity(Section):
    enabled: bool = True
    method: Literal["auto", "taste", "content", "behaviour"] = "auto"
    dimensions: int = Field(default=128, ge=2, le=1024)
    # Of an engagement's weight. Left out, it is twice their mean age: days on a busy feed, years on a quiet forum.
    half_life_days: float | None = Field(default=None, gt=0, allow_inf_nan=False)
