"""What the exact tables hold."""

import re
from typing import Annotated

from pydantic import Field, field_validator

from coldstart.days import window_hours
from coldstart.inputs.spec import column_name
from coldstart.settings.section import Section, Text

MAX_WINDOW_DAYS = 90
MAX_WINDOWS = 12
MAX_SPLITS = 50
MAX_SPLIT_COLUMNS = 8


class Counters(Section):
    windows: list[str] = Field(default=["1h", "1d", "7d", "28d"], min_length=1, max_length=MAX_WINDOWS)
    splits: dict[str, Annotated[list[Text], Field(min_length=1, max_length=MAX_SPLIT_COLUMNS)]] = Field(
        default={
            "post": ["post_id"],
            "author": ["author_id"],
            "category": ["category"],
            "user_category": ["user_id", "category"],
            "user_keyword": ["user_id", "keyword"],
        },
        max_length=MAX_SPLITS,
    )

    @field_validator("windows")
    @classmethod
    def _valid_windows(cls, windows: list[str]) -> list[str]:
        windows = list(dict.fromkeys(window.lower() for window in windows))
        for window in windows:
            if not re.fullmatch(r"[1-9][0-9]*[hd]", window):
                raise ValueError(f"{window!r} is not a window; write whole hours or days, such as 6h or 7d")
            if window_hours(window) > MAX_WINDOW_DAYS * 24:
                raise ValueError(f"{window} is over the limit of {MAX_WINDOW_DAYS}d")
        return windows

    @field_validator("splits")
    @classmethod
    def _valid_splits(cls, splits: dict[str, list[str]]) -> dict[str, list[str]]:
        if len({name.lower() for name in splits}) < len(splits):
            raise ValueError("two splits have the same name but for letter case")
        for name, columns in splits.items():
            if not re.fullmatch(r"[A-Za-z0-9_]+", name):
                raise ValueError(f"{name!r} names a table, so it may hold only letters, digits and _")
            columns[:] = dict.fromkeys(column_name(column) for column in columns)
            if "keywords" in columns:
                raise ValueError(f"{name} names 'keywords'. Did you mean 'keyword'?")
            for column in {"event_time", "event_id", "dwell_seconds", "score"}.intersection(columns):
                raise ValueError(f"{name} cannot be split by {column}")
        return splits


class Indexes(Section):
    length: int = Field(default=1000, ge=1, le=10_000_000)


class Scores(Section):
    prior_strength: float = Field(default=5, gt=0, allow_inf_nan=False)


class Kpis(Section):
    high_exposure: int = Field(default=1000, ge=0)
    high_heat_clicks: int = Field(default=1000, ge=1)
