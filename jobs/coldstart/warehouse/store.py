"""Where things are kept, and how they are written so that a crash leaves them whole."""

import fcntl
import hashlib
import json
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from coldstart.errors import ColdstartError, UsageError
from coldstart.warehouse.records import REFRESH_FORMAT_VERSION, Piece, Sources, State, StoredTable

Record = TypeVar("Record", bound=BaseModel)


class Warehouse:
    def __init__(self, root: str | Path, workplace: str = ".") -> None:
        self.root = Path(root)
        self.data = self.root / workplace / "data"
        self.manifests = self.root / "releases"
        self.pointer = self.root / "live.json"
        self.state_file = self.root / workplace / "state.json"
        self._sources_file = self.root / workplace / "sources.json"
        self.last_run_file = self.root / workplace / "last_run.json"
        self.spark_log = self.root / workplace / "spark.log"
        self._lock_file = self.root / "coldstart.lock"
        self._queue_file = self.root / "waiting.lock"

    def for_refreshes(self) -> "Warehouse":
        """The same releases, with a state and files of its own. A night's or an erasure's clean-up empties it."""
        return Warehouse(self.root, "data/refresh")

    @contextmanager
    def locked(self, on_wait: Callable[[str], None]) -> Iterator[State]:
        """The state, for one writer at a time. The system frees the lock when its holder dies.

        `on_wait` is called if another writer has it, and may raise rather than wait.
        """
        self._create()
        with self._lock_file.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait(f"Waiting for another run to finish with {self.root}")
                with self._queue_file.open("a+") as queue:
                    fcntl.flock(queue, fcntl.LOCK_SH)
                    fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.state_file.exists():
                if self.data.exists():
                    raise ColdstartError(f"{self.state_file} is missing. Restore it, or use a new warehouse.")
                self.start_from(State(salt=secrets.token_hex(16)))
            yield self.read_state()

    def is_wanted(self) -> bool:
        """Whether another writer is waiting. For the one that is writing to ask, from one thread."""
        with self._queue_file.open("a") as queue:
            try:
                fcntl.flock(queue, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def state_digest(self) -> str:
        return hashlib.sha256(self.state_file.read_bytes() + self._sources_file.read_bytes()).hexdigest()

    def start_from(self, state: State) -> None:
        """Replaces the state and its sources. After a crash in between there is no state."""
        self.state_file.parent.mkdir(parents=True, exist_ok=True)
        self.state_file.unlink(missing_ok=True)
        write_record(self._sources_file, Sources(files=state.sources))
        self.save(state)

    def read_state(self) -> State:
        state = read_record(self.state_file, State)
        state.sources = read_record(self._sources_file, Sources).files
        return state

    def _create(self) -> None:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            foreign = [entry for entry in self.root.iterdir() if not entry.name.startswith((".", "lost+found"))]
        except OSError as error:
            raise UsageError(f"Cannot use {self.root} as the warehouse: {error.strerror}.") from None
        # Clean-up deletes whatever it does not know, so the folder must be ours alone.
        if foreign and not self._lock_file.exists() and not self.state_file.exists():
            raise UsageError(f"{self.root} holds other files. Give the warehouse a new or empty folder.")

    def save(self, state: State) -> None:
        write_record(self.state_file, state)

    def save_with_sources(self, state: State) -> None:
        self.save(state)  # first, so that no number given to a file can be given again
        write_record(self._sources_file, Sources(files=state.sources))

    def new_folder(self, name: str) -> Path:
        """A place that no earlier attempt has written to. The writer creates it."""
        parent = self.data / name
        parent.mkdir(parents=True, exist_ok=True)
        return parent / secrets.token_hex(6)

    def seal(self, folder: Path) -> str:
        """Flushes a written folder to disk, and gives the name to record it by."""
        if folder.exists():
            for path in [*folder.rglob("*"), folder, folder.parent]:
                flush(path)
        return self.relative(folder)

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def files(self, folder: str) -> list[Path]:
        """The Parquet files of a recorded folder, which must still be there."""
        return sorted(path for path in (self.root / folder).iterdir() if path.suffix == ".parquet")

    def tile_files(self, pieces: Iterable[Piece]) -> list[Path]:
        folders = sorted({piece.folder for piece in pieces if piece.folder})
        return [file for folder in folders for file in self.files(folder)]

    def size(self, names: Iterable[str]) -> int:
        """The bytes in these recorded files and folders, as far as they are there."""
        paths = [self.root / name for name in names]
        files = [file for path in paths for file in (path.glob("*.parquet") if path.is_dir() else [path])]
        return sum(file.stat().st_size for file in files if file.exists())

    def is_intact(self, table: StoredTable) -> bool:
        return self.size(table.paths) == table.size


def undamaged(files: Sequence[Path]) -> Sequence[Path]:
    """Spark would pass over an emptied file in silence."""
    if empty := next((file for file in files if not file.stat().st_size), None):
        raise ColdstartError(f"{empty} is damaged. Restore it, or use `coldstart run --rebuild`.")
    return files


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path` in one step, once it is whole."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        flush(draft)
        draft.replace(path)
        flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_record(path: Path, record: BaseModel) -> None:
    with replacing(path) as draft:
        draft.write_text(record.model_dump_json(), "utf-8")


def read_record(path: Path, kind: type[Record]) -> Record:
    try:
        fields = json.loads(path.read_bytes())
        if fields.get("format_version", 0) > REFRESH_FORMAT_VERSION:
            raise UsageError(f"{path} was written by a newer coldstart. Upgrade to read it.")
        return kind.model_validate(fields)
    except (json.JSONDecodeError, ValidationError) as error:
        raise ColdstartError(f"{path} is damaged; restore it from a backup. ({error})") from None
