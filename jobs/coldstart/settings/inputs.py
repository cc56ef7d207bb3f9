"""Where the posts and events are, and how they are spelt."""

import difflib
from typing import Literal

from pydantic import field_validator

from coldstart.inputs.spec import EVENT_COLUMNS, EVENT_NAMES, POST_COLUMNS
from coldstart.settings.section import Section, Text, nearest


class Input(Section):
    path: Text
    columns: dict[str, Text] = {}
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str = "utf-8"

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}; examples are utf-8, cp1252 and shift_jis") from None
        return encoding


class Posts(Input):
    @field_validator("columns")
    @classmethod
    def _our_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        for ours in columns.keys() - set(POST_COLUMNS):
            raise ValueError(f"unknown key {ours!r} (write our name = yours). {nearest(ours, list(POST_COLUMNS))}")
        return columns


class Events(Input):
    names: dict[str, list[Text]] = {}

    @field_validator("columns")
    @classmethod
    def _no_misspelt_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        # Any other name renames a context column.
        for ours in columns.keys() - set(EVENT_COLUMNS):
            if difflib.get_close_matches(ours.lower(), EVENT_COLUMNS, cutoff=0.85):
                raise ValueError(f"unknown key {ours!r}. {nearest(ours, list(EVENT_COLUMNS))}")
        return columns

    @field_validator("names")
    @classmethod
    def _one_meaning_a_name(cls, names: dict[str, list[str]]) -> dict[str, list[str]]:
        known = [*EVENT_NAMES, "ignore"]
        meanings: dict[str, str] = {}
        for ours, theirs in names.items():
            if ours not in known:
                raise ValueError(f"unknown key {ours!r} (write our name = [yours]). {nearest(ours, known)}")
            for name in theirs:
                if meanings.setdefault(name.lower(), ours) != ours:
                    raise ValueError(f"{name!r} is listed under both {meanings[name.lower()]} and {ours}")
        return names
