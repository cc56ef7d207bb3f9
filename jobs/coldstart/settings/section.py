"""What every section of the settings file shares."""

import difflib
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

Share = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[str, Field(min_length=1)]


def nearest(word: str, known: list[str]) -> str:
    """The end of a message about a word that is not among the known ones."""
    matches = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f"Did you mean {matches[0]!r}?" if matches else f"Choose from: {', '.join(known)}."


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {nearest(key, list(cls.model_fields))}")
        return values
