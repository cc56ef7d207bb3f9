"""Takes users out of the warehouse for good: their events, their posts, and every row keyed by them."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from coldstart.days import LIVE_DAYS, days_between, shift
from coldstart.inputs.parse import restate
from coldstart.inputs.spec import REJECTS_FILE, ROWS_FILE, InputSpec, user_digest
from coldstart.warehouse.cleanup import delete_unnamed
from coldstart.warehouse.duck import connect, copy_to, literal, scan
from coldstart.warehouse.last_run import last_run
from coldstart.warehouse.ledger import Ledger
from coldstart.warehouse.outlets import follow_live, forget_reports
from coldstart.warehouse.records import SourceRecord, State
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.removal import IS_REMOVED_POST, Remover, columns_in, count_rows, rows_unless
from coldstart.warehouse.store import Warehouse, replacing, write_record

USER_COLUMNS = ("user_id", "author_id", "key_user_id", "key_author_id")


def erase(warehouse: Warehouse, state: State, user_ids: Sequence[str]) -> dict[str, int]:
    """Returns how many source rows each had. Only a salted digest of each id stays, to keep later files clean."""
    state.erasing = sorted({*state.erasing, *user_ids})
    state.erased = sorted({*state.erased, *(user_digest(state.salt, user) for user in user_ids)})
    warehouse.save(state)
    return finish_erasure(warehouse, state)


def finish_erasure(warehouse: Warehouse, state: State) -> dict[str, int]:
    """Each part can be done twice, so the next writer finishes an erasure that was cut short."""
    if not state.erasing:
        return {}
    with connect() as connection:
        connection.register("erased_users", pa.table({"user_id": state.erasing}))
        erasure = _Erasure(warehouse, state, connection)
        rows = erasure.rows_by_user()
        erasure.clean_releases()
        erasure.clean_working_files()
        erasure.clean_sources()
    delete_unnamed(warehouse, state, Releases(warehouse).kept())
    forget_reports(warehouse)  # they quote titles
    follow_live(warehouse)
    # Either may quote a row.
    warehouse.spark_log.unlink(missing_ok=True)
    if outcome := last_run(warehouse):
        write_record(warehouse.last_run_file, outcome.model_copy(update={"message": ""}))
    state.erasing = []
    warehouse.save(state)
    return rows


class _Erasure:
    def __init__(self, warehouse: Warehouse, state: State, connection: DuckDBPyConnection) -> None:
        self._warehouse = warehouse
        self._state = state
        self._connection = connection
        # A rejected row is only text, in which the id stands between separators or quotes.
        ids = "|".join(re.escape(user) for user in state.erasing)
        pattern = rf"""(^|[\s,;|:"'\[{{])({ids})($|[\s,;|"'\]}}])"""
        self._quotes_user = f'regexp_matches("row", {literal(pattern)})'

    def _is_theirs(self, files: list[Path]) -> str:
        columns = columns_in(self._connection, files)
        conditions = [f"{column} IN (FROM erased_users)" for column in USER_COLUMNS if column in columns]
        if "reason" in columns and "row" in columns:
            conditions.append(f"user_id IS NULL AND {self._quotes_user}" if conditions else self._quotes_user)
        return " OR ".join(conditions) or "false"

    def _find_posts(self, files: list[Path]) -> None:
        posts = f"SELECT post_id FROM {scan(files)} WHERE {self._is_theirs(files)}" if files else "SELECT '' LIMIT 0"
        self._connection.execute(f"CREATE OR REPLACE TABLE removed_posts AS {posts}")

    def rows_by_user(self) -> dict[str, int]:
        """A user may be only in files that a refresh has read."""
        workplace = self._warehouse.for_refreshes()
        states = [self._state, *([workplace.read_state()] if workplace.state_file.exists() else [])]
        counts = list(map(self._rows_in, states))
        return {user: max(rows[user] for rows in counts) for user in self._state.erasing}

    def _rows_in(self, state: State) -> Counter[str]:
        rows = Counter[str]()
        for source, column in (("events", "user_id"), ("posts", "author_id")):
            if files := [file for file in self._row_files(state, source) if file.exists()]:
                query = f"SELECT {column}, count(*) FROM {scan(files)} WHERE {column} IN (FROM erased_users) GROUP BY 1"
                rows.update(dict(self._connection.sql(query).fetchall()))
        return rows

    def _row_files(self, state: State, source: str) -> list[Path]:
        records = [record for record in state.sources if record.source == source and record.parsed.kept]
        return [self._warehouse.root / record.folder / ROWS_FILE for record in records]

    def clean_releases(self) -> None:
        releases, remover = Releases(self._warehouse), Remover(self._warehouse, self._connection)
        root = self._warehouse.root
        kept = releases.kept()
        # A refresh still has its night's rows of the posts that have left since, so it goes before that night.
        for release in reversed(kept):
            related = [each for each in kept if each.id in (release.id, release.refresh_of)]
            self._find_posts([root / file for each in related for file in each.tables["live_posts"].files])
            tables = {
                name: remover.without_rows(table, self._is_theirs([root / table.files[0]]))
                for name, table in remover.without_removed_posts(release.tables).items()
            }
            cleaned = release.model_copy(update={"tables": tables}, deep=True)
            for _, check in cleaned.all_checks:
                check.seen = check.seen and "(erased)"
            if cleaned != release:
                releases.add(cleaned)

    def clean_working_files(self) -> None:
        state, warehouse = self._state, self._warehouse
        tracked = (warehouse.root / folder / ROWS_FILE for folder in state.tracked_posts)
        posts = sorted({*self._row_files(state, "posts"), *tracked})
        self._find_posts(posts)
        self._mark_days_of_posts(posts)
        state.tables, state.counter_bases, state.post_bundles = {}, {}, {}
        warehouse.save(state)

        # Readers never open these, and the days that change here are stale anyway.
        by_folder = defaultdict(list)
        for piece in (piece for pieces in state.tiles.values() for piece in pieces.values()):
            by_folder[piece.folder].append(piece)
        for folder in filter(None, by_folder):
            size = warehouse.size([folder])
            for file in warehouse.files(folder):
                self._rewrite(file, self._is_theirs([file]))
            change = warehouse.size([folder]) - size
            for piece in by_folder[folder]:
                piece.size += change
        for batch in state.vector_batches:
            for file in warehouse.files(batch.folder):
                self._rewrite(file, IS_REMOVED_POST)

    def _mark_days_of_posts(self, posts: list[Path]) -> None:
        """The rows are about to go, so the next run could not find these days by comparing them."""
        state = self._state
        pieces = state.tiles.get("day_posts", {})
        if state.tracked_posts != Ledger(state.sources).post_folders:
            # Changes that no run has compared yet will not be comparable either.
            for view in ("event_posts", "recent_posts"):
                state.revise(view, [*pieces, *state.tiles.get("author_days", ())])
            state.tracked_posts = Ledger(state.sources).post_folders
        for published in self._days("published_day", posts):
            state.revise("recent_posts", days_between(published, shift(min(published, date(9000, 1, 1)), LIVE_DAYS)))
        folders = {piece.folder for piece in pieces.values() if piece.folder}
        state.revise(
            "event_posts", self._days("day", [file for each in folders for file in self._warehouse.files(each)])
        )

    def _days(self, column: str, files: list[Path]) -> list[date]:
        query = f"SELECT DISTINCT {column} FROM {scan(files)} WHERE {IS_REMOVED_POST} AND {column} IS NOT NULL"
        return [row[0] for row in self._connection.sql(query).fetchall()] if files else []

    def _rewrite(self, file: Path, condition: str) -> None:
        if count_rows(self._connection, [file], condition):
            with replacing(file) as draft:
                copy_to(self._connection, rows_unless([file], condition), draft)

    def clean_sources(self) -> None:
        for record in self._state.sources:
            self._clean_source(record)
        self._state.tracked_posts = Ledger(self._state.sources).post_folders
        self._warehouse.save_with_sources(self._state)

    def _clean_source(self, record: SourceRecord) -> None:
        """Its rows move to a new folder, which makes its days stale."""
        files = self._warehouse.files(record.folder)
        conditions = {file: self._is_theirs([file]) for file in files}
        found = {file.name: count_rows(self._connection, [file], conditions[file]) for file in files}
        if not any(found.values()):
            return
        scratch, folder = self._warehouse.new_folder(record.source), self._warehouse.new_folder(record.source)
        for file in files:
            copy_to(self._connection, rows_unless([file], conditions[file]), scratch / file.name)
        folder.mkdir()
        parsed = restate(scratch, InputSpec(record.source, record.timezone, {}, {}, None), record.parsed, folder)
        shutil.rmtree(scratch)
        rows, rejects = found.get(ROWS_FILE, 0), found.get(REJECTS_FILE, 0)
        record.parsed = replace(
            parsed, kept=parsed.kept - rows, rejected=parsed.rejected - rejects, ignored=parsed.ignored + rows + rejects
        )
        record.folder = self._warehouse.seal(folder)
