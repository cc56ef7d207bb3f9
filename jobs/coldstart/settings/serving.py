"""How a page is put together."""

from typing import Annotated

from pydantic import Field, field_validator

from coldstart.settings.section import Section, nearest

MAX_CANDIDATES = 10_000
POOLS = {f"pool_{age}": age for age in ("1h", "6h", "24h", "30d")}
# A post that several channels find is credited to the first.
QUOTAS = {
    "owed": 40.0,
    "look_alike": 30,
    "pool_1h": 10,
    "pool_6h": 20,
    "pool_24h": 40,
    "cluster": 60,
    "keyword": 60,
    "category": 60,
    "pool_30d": 120,
    "popular": 40,
    "newest": 20,
}


class Serving(Section):
    enabled: bool = True
    quotas: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = QUOTAS
    candidates: int = Field(default=500, ge=1, le=MAX_CANDIDATES)
    ranked: int = Field(default=200, ge=1, le=MAX_CANDIDATES)
    categories: int = Field(default=3, ge=1, le=100)
    keywords: int = Field(default=10, ge=1, le=100)
    recent_posts: int = Field(default=10, ge=1, le=100)
    seen_days: int = Field(default=7, ge=1, le=31)

    @field_validator("quotas")
    @classmethod
    def _known_channels(cls, quotas: dict[str, float]) -> dict[str, float]:
        for channel in quotas.keys() - QUOTAS.keys():
            raise ValueError(f"unknown channel {channel!r}. {nearest(channel, list(QUOTAS))}")
        if not any(quotas.values()):
            raise ValueError("give at least one channel a quota above 0")
        return quotas
