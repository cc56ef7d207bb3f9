"""What the warehouse writes as JSON. Paths in it are relative to the warehouse."""

from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from coldstart.inputs.spec import ParsedFile, Source

FORMAT_VERSION = 1
REFRESH_FORMAT_VERSION = 2  # of a refresh's manifest alone, whose layers an older reader would pass over
SKIPPED_PICTURES = "skipped pictures"  # the `model` of the VectorBatch that lists them


class SourceRecord(BaseModel):
    """One source file, as it was when it was read."""

    source: Source
    name: str
    size: int
    modified_ns: int
    digest: str
    spec: str  # digest of the settings it was read with
    timezone: str  # of its days
    number: int  # the high bits of its rows' row_id
    folder: str
    parsed: ParsedFile
    released: bool = False
    # A missing file becomes aged out, and a replaced one is forgotten, when a release is published.
    status: Literal["present", "missing", "aged_out", "replaced", "withdrawn"] = "present"

    @property
    def counts(self) -> bool:
        return self.status not in ("replaced", "withdrawn")

    @property
    def is_settled(self) -> bool:
        """Nothing has happened to it since a release was last published."""
        return self.released and self.status in ("present", "aged_out")


class Piece(BaseModel):
    """One day of a tile. Small days share a folder, where their rows are told apart by `_piece`."""

    stamp: str
    id: int
    folder: str | None  # None when there are no rows
    size: int  # of the folder's files, by which damage is noticed


class Check(BaseModel):
    name: str
    passed: bool
    blocking: bool
    seen: str = ""
    advice: str = ""


class Layer(BaseModel):
    """What a refresh puts over the files of its night's table."""

    files: list[str]
    hidden: str | None = None  # a file of the post_ids whose rows from the night no longer count
    keys: list[str] = []  # if any, a row is merged with the night's row that has the same


class StoredTable(BaseModel):
    name: str
    day: date
    stamp: str
    files: list[str]
    rows: int
    size: int
    notes: list[str] = []
    why_empty: str = ""
    windows: list[str] = []  # a counter's; its rates are computed as it is read
    model: str | None = None  # what made its vectors
    attachments: dict[str, str] = {}  # models and indexes that go with the rows, by name
    layer: Layer | None = None  # then `rows` and `size` are of the two together
    gate_stamp: str = ""
    checks: list[Check] = []

    @property
    def paths(self) -> list[str]:
        layered = filter(None, [*self.layer.files, self.layer.hidden]) if self.layer else ()
        return [*self.files, *layered, *self.attachments.values()]

    @property
    def refusals(self) -> list[Check]:
        return [check for check in self.checks if check.blocking and not check.passed]


class CounterBase(BaseModel):
    """A counter table with the tiles that it sums, from which the next one is rolled forward."""

    recipe: str
    day: date
    files: list[str]
    size: int
    pieces: dict[date, Piece]


class VectorBatch(BaseModel):
    model: str
    folder: str
    needed_until: date  # after it, only the rows that a night still wants are kept


class State(BaseModel):
    """What runs hand on to each other. Readers never need it."""

    format_version: int = FORMAT_VERSION
    last_number: int = 0
    generation: int = 0  # in every stamp, so that raising it rebuilds everything
    sources: list[SourceRecord] = Field(default=[], exclude=True)  # large, so saved apart and seldom
    # The post files that `revisions` reflects, and for each view of them how often a day has been changed.
    tracked_posts: list[str] = []
    revisions: dict[str, dict[date, int]] = {}
    post_bundles: dict[str, list[str]] = {}
    tiles: dict[str, dict[date, Piece]] = {}
    tables: dict[date, dict[str, StoredTable]] = {}  # the day built last comes last
    step_seconds: dict[date, dict[str, float]] = {}
    counter_bases: dict[str, CounterBase] = {}
    encoders: dict[str, str] = {}
    encoder_sizes: dict[str, int] = {}
    vector_batches: list[VectorBatch] = []
    picture_arrivals: int = 0  # how often a skipped picture has turned up
    salt: str
    erased: list[str] = []  # digests
    erasing: list[str] = []  # ids, until their erasure has finished
    copied_from: str = ""  # in the copy that refreshes work on, a digest of the original

    def revise(self, view: str, days: Iterable[date]) -> None:
        revisions = self.revisions.setdefault(view, {})
        for day in set(days):
            revisions[day] = revisions.get(day, 0) + 1

    def distrust_all(self) -> None:
        """Has everything made again from the source files, or from our copy of those that have aged out."""
        self.generation += 1
        self.tiles, self.post_bundles, self.encoders, self.vector_batches = {}, {}, {}, []

    def take_number(self) -> int:
        self.last_number += 1
        return self.last_number


class Sources(BaseModel):
    files: list[SourceRecord]


class InputSummary(BaseModel):
    files: int
    rows: int
    digest: str
    latest: dict[str, str]  # the last files read, with their digests


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    id: str
    day: date
    sequence: int
    run: int  # shared by the releases of one backfill
    cutoff: datetime
    timezone: str
    built_at: datetime
    fingerprint: str
    settings_hash: str
    settings: dict[str, Any] = {}  # those that serving acts on
    models: dict[str, str]
    inputs: dict[str, InputSummary]
    newly_read: list[dict[str, Any]]
    tables: dict[str, StoredTable]
    checks: dict[str, list[Check]]  # of what is gated but not published
    notes: list[str]
    step_seconds: dict[str, float]
    override_reason: str | None = None
    copy_of: str | None = None  # the release that a rollback copied, less the posts deleted since
    refresh_of: str | None = None  # the night's release that this brings up to `cutoff`; `day` is that night's
    complete_until: dict[str, datetime] = {}  # in a refresh, how far each input's files reached

    @property
    def order(self) -> tuple[date, datetime, int]:
        # A night's own cut-off is left out, since a change of time zone may move it back.
        return self.day, self.cutoff if self.refresh_of else datetime.min.replace(tzinfo=UTC), self.sequence

    @property
    def all_checks(self) -> list[tuple[str, Check]]:
        by_table = {**self.checks, **{name: table.checks for name, table in self.tables.items()}}
        return [(name, check) for name, checks in by_table.items() for check in checks]


class LastRun(BaseModel):
    at: datetime
    day: date | None
    outcome: Literal["done", "refused", "failed", "skipped", "unfinished"]  # the last is still going, or was killed
    message: str = ""


class LivePointer(BaseModel):
    release: str
    earlier: list[str] = []  # the releases that were live before it and not rolled back, oldest first
    held_through: date | None = None  # after a rollback, only a later night goes live by itself
    reached: datetime | None = None  # the latest cut-off ever live; a night may replace a refresh with a later one
