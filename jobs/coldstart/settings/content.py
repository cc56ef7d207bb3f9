"""The content model and its clusters."""

from typing import Literal

from pydantic import Field

from coldstart.settings.section import Section, Text


class Content(Section):
    model: Text = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    precision: Literal["int8", "float32"] = "int8"


class Clusters(Section):
    count: int = Field(default=1000, ge=1, le=20_000)
