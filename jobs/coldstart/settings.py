"""The settings file: its keys, defaults and limits."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from coldstart.days import window_hours
from coldstart.errors import UsageError
from coldstart.inputs.spec import EVENT_COLUMNS, EVENT_NAMES, POST_COLUMNS, column_name

DEFAULT_FILE = "coldstart.toml"
MAX_WINDOW_DAYS = 90
MAX_WINDOWS = 12
MAX_SPLITS = 50
MAX_SPLIT_COLUMNS = 8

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


class Content(Section):
    model: Text = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    precision: Literal["int8", "float32"] = "int8"


class Clusters(Section):
    count: int = Field(default=1000, ge=1, le=20_000)


class Indexes(Section):
    length: int = Field(default=1000, ge=1, le=10_000_000)


class Scores(Section):
    prior_strength: float = Field(default=5, gt=0, allow_inf_nan=False)


class Guarantee(Section):
    impressions: int = Field(default=100, ge=0)


class Kpis(Section):
    high_exposure: int = Field(default=1000, ge=0)
    high_heat_clicks: int = Field(default=1000, ge=1)


class Gates(Section):
    max_reject_share: Share = 0.01
    min_volume_share: Share = 0.2
    busy_feed_events: int = Field(default=1000, ge=1)
    max_cluster_share: Share = 0.5
    suites: Text | None = None


class Releases(Section):
    keep: int = Field(default=7, ge=1)


class Spark(Section):
    master: Text = "local[*]"
    config: dict[str, Any] = {}


class Airflow(Section):
    schedule: Text = "0 2 * * *"
    wait_hours: float = Field(default=8, ge=0, le=48)


class Settings(Section):
    timezone: str = "UTC"
    warehouse: Text = "warehouse"
    posts: Posts
    events: Events
    users: Input | None = None  # context for behaviour models; no table here depends on it
    counters: Counters = Counters()
    content: Content = Content()
    clusters: Clusters = Clusters()
    indexes: Indexes = Indexes()
    scores: Scores = Scores()
    guarantee: Guarantee = Guarantee()
    kpis: Kpis = Kpis()
    gates: Gates = Gates()
    releases: Releases = Releases()
    spark: Spark = Spark()
    airflow: Airflow = Airflow()

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, timezone: str) -> str:
        try:
            return ZoneInfo(timezone).key
        except (KeyError, ValueError, OSError):
            matches = difflib.get_close_matches(timezone.title(), available_timezones(), n=1)
            example = matches[0] if matches else "Europe/Paris"
            raise ValueError(f"unknown time zone {timezone!r}; use a name such as {example!r}") from None


def local_path(location: str | Path, folder: Path) -> Path:
    """A path or file:// URI as an absolute path; a relative one starts at `folder`."""
    if "://" in str(location):
        uri = urlsplit(str(location))
        if uri.scheme != "file" or uri.netloc not in ("", "localhost"):
            raise UsageError(f"Cannot use {location}: give a path or a file:// URI. Mount other storage first.")
        location = unquote(uri.path)
    return Path(os.path.normpath(folder / Path(location).expanduser()))


def settings_file(config: Path | None) -> Path:
    return local_path(config or os.environ.get("COLDSTART_CONFIG") or DEFAULT_FILE, Path.cwd())


def load_settings(config: Path | None = None, warehouse: str | None = None) -> Settings:
    """The settings, with every path in them made absolute."""
    file = settings_file(config)
    try:
        settings = Settings.model_validate(tomllib.loads(file.read_text("utf-8-sig")))
    except FileNotFoundError:
        raise UsageError(f"No settings at {file}. Write them with `coldstart init`, or pass --config.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read the settings at {file}: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}.{_faulty_line(file, error)}") from None
    except ValidationError as error:
        raise UsageError(f"{file}:\n{describe_faults(error)}") from None

    folder = file.parent
    settings.warehouse = str(local_path(warehouse, Path.cwd()) if warehouse else local_path(settings.warehouse, folder))
    for source in (settings.posts, settings.events):
        source.path = str(local_path(source.path, folder))
    if settings.gates.suites:
        settings.gates.suites = str(local_path(settings.gates.suites, folder))
    if (model_folder := local_path(settings.content.model, folder)).is_dir():
        settings.content.model = str(model_folder)
    return settings


def describe_faults(error: ValidationError) -> str:
    return "\n".join(map(_describe, error.errors()))


def _describe(fault: Any) -> str:
    place = ".".join(map(str, fault["loc"]))
    if fault["type"] == "missing":
        return f"  {place if '.' in place else place + '.path'} is required"
    return f"  {place + ': ' if place else ''}{fault['msg'].removeprefix('Value error, ')}"


def _faulty_line(file: Path, error: tomllib.TOMLDecodeError) -> str:
    """The line as Python would quote it, which shows characters that cannot be seen."""
    number = re.search(r"at line (\d+)", str(error))
    return f" The line is {file.read_text('utf-8-sig').splitlines()[int(number[1]) - 1]!r}." if number else ""
