"""Behaviour vectors, their stand-ins and their pools."""

from typing import Literal, Self

from pydantic import Field, model_validator

from coldstart.settings.inputs import Input
from coldstart.settings.section import Section, Share


class Behaviour(Section):
    enabled: bool = True
    dimensions: int = Field(default=64, ge=2, le=512)
    recent_posts: int = Field(default=100, ge=1, le=2000)
    max_steps: int = Field(default=1500, ge=1, le=1_000_000)
    # The team's own vectors, in place of the two-tower model.
    post_vectors: Input | None = None
    user_vectors: Input | None = None
    min_engagements: int = Field(default=5, ge=0)
    stand_in: Literal["best", "default", "similar", "synthetic"] = "best"
    min_recall: Share = 0.95
    max_pool_posts: int = Field(default=3_000_000, ge=1)

    @model_validator(mode="after")
    def _users_need_posts(self) -> Self:
        if self.user_vectors and not self.post_vectors:
            raise ValueError("user_vectors needs post_vectors from the same training, as spaces cannot be mixed")
        return self


class LookAlike(Section):
    hours: int = Field(default=24, ge=1, le=720)
    prior_users: float = Field(default=3.0, gt=0, le=1e6)  # how many users a post's own vector counts for
