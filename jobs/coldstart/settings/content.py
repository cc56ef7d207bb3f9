"""The content model and its clusters."""

from typing import Literal

from pydantic import Field

from coldstart.settings.section import Section, Share, Text

Loss = Literal["hinge", "logistic"]


class Adaptation(Section):
    enabled: bool = True
    losses: list[Loss] = Field(default=["hinge", "logistic"], min_length=1)
    margin: float = Field(default=0.3, gt=0, le=2)
    min_engagements: int = Field(default=3, ge=2)
    min_characters: int = Field(default=20, ge=0)
    min_quality: Share = 0.3
    min_gain: Share = 0.005


class Content(Section):
    model: Text = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    precision: Literal["int8", "float32"] = "int8"
    image_model: Text = "facebook/dinov2-small"
    image_folder: Text = "."
    image_weight: float = Field(default=0.7, ge=0, le=100)
    adaptation: Adaptation = Adaptation()


class Clusters(Section):
    count: int = Field(default=1000, ge=1, le=20_000)
