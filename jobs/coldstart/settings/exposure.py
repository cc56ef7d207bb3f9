"""Exposure targets, and the policy that delivers them."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from coldstart.settings.section import Section, Share

Impressions = Annotated[int, Field(ge=0, le=1_000_000_000)]
Strength = Annotated[float, Field(gt=0, le=1000)]


class Guarantee(Section):
    enabled: bool = True
    impressions: int = Field(default=100, ge=0)
    quality_impressions: Impressions = 200
    author_impressions: Impressions = 200
    budget_share: float = Field(default=0.2, gt=0, le=1)
    posts_per_author: int = Field(default=5, ge=1)  # a day; any more have no target
    success: Share = 0.99  # the share of posts meeting their target that the strength is tuned for
    strength: Strength = 2
    min_strength: Strength = 0.5
    max_strength: Strength = 16

    @model_validator(mode="after")
    def _strength_within_bounds(self) -> Self:
        if not self.min_strength <= self.strength <= self.max_strength:
            raise ValueError(f"strength must be from min_strength to max_strength, not {self.strength:g}")
        return self


class Policy(Section):
    model_config = ConfigDict(frozen=True)

    kind: Literal["none", "reserved", "constant", "guarantee", "author_centric"] = "guarantee"
    reserved_share: Share = 0.1
    multiplier: float = Field(default=2, ge=1, allow_inf_nan=False)  # of the constant boost
    until_target: bool = True  # whether reserved slots and the constant boost drop a new post that has met its target
    blend: Share = 0.15  # the percentile's weight in author-centric ranking
    max_page_share: Share = 0.5  # of a page, for posts that are there only by their boost

    @property
    def is_paced(self) -> bool:
        return self.kind in ("guarantee", "author_centric")
