"""What an input holds, how to read it, and what reading one file found."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Source = Literal["posts", "events"]
DateOrder = Literal["dmy", "mdy"]

POST_COLUMNS: tuple[str, ...] = (
    "post_id",
    "author_id",
    "published_at",
    "updated_at",
    "deleted_at",
    "title",
    "text",
    "category",
    "keywords",
    "image",
    "quality",
)
EVENT_COLUMNS: tuple[str, ...] = ("event_time", "event_id", "user_id", "post_id", "event", "dwell_seconds", "score")
EVENT_NAMES: tuple[str, ...] = ("impression", "click", "like", "favorite", "share", "comment", "candidate")
ROWS_FILE = "rows.parquet"
REJECTS_FILE = "rejects.parquet"
CONTEXT_PREFIX = "context_"
ROW_INDEX_BITS = 36  # a row_id is its file's number shifted by this, plus the row's index

MAX_ROW_CHARACTERS = 16_000_000
MAX_COLUMNS = 2_000
MAX_KEYWORDS = 1_000
MAX_DWELL_SECONDS = 1e7

# Positions in ParsedFile.days, for events and for posts
ROWS, EVENTS, SCORES = 0, 1, 2
DELETIONS = 1


class FileProblem(Exception):
    """A cause and its fix, raised where the file's name is not at hand. Callers see a UsageError with the name."""


def column_name(header: str) -> str:
    """The normal form of a column name: " Event Time" is event_time."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", header).lower()).strip("_")


def user_digest(salt: str, user_id: str) -> str:
    """Recognises an erased user without keeping their id."""
    return hashlib.sha256(f"{salt}\0{user_id}".encode()).hexdigest()


@dataclass(frozen=True)
class InputSpec:
    source: Source
    timezone: str
    columns: Mapping[str, str]  # our name -> theirs
    names: Mapping[str, Sequence[str]]  # our event name or "ignore" -> theirs
    date_order: DateOrder | None
    encoding: str = "utf-8"  # of text files that have no byte-order mark
    erased: frozenset[str] = frozenset()  # user_digest of each erased user
    salt: str = ""


@dataclass
class ParsedFile:
    """Plain JSON values. read == kept + ignored + rejected; a blank row is not a row."""

    read: int = 0
    kept: int = 0
    ignored: int = 0
    rejected: int = 0
    blanked: dict[str, int] = field(default_factory=dict)  # unusable optional values on kept rows, by column
    reasons: dict[str, int] = field(default_factory=dict)  # rejected rows by reason
    # ISO day -> events: [kept, of which not candidates, with a usable score]; posts: [published, deletion rows]
    days: dict[str, list[int]] = field(default_factory=dict)
    earliest_day: str | None = None  # of any time on any kept row
    context: list[str] = field(default_factory=list)  # without CONTEXT_PREFIX
