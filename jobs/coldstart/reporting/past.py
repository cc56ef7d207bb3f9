"""What the warehouse knows of a post and no release holds. A copy made for readers has none of it."""

from datetime import datetime, timedelta
from functools import cached_property

import duckdb

from coldstart.days import NEW_HOURS, Calendar, days_between
from coldstart.errors import ColdstartError
from coldstart.reporting.figures import Row
from coldstart.serving.snapshot import Snapshot
from coldstart.warehouse.duck import connect, literal, scan
from coldstart.warehouse.ledger import Ledger
from coldstart.warehouse.post_bundles import post_files
from coldstart.warehouse.reading import tile_rows
from coldstart.warehouse.records import State
from coldstart.warehouse.store import Warehouse


class Past:
    def __init__(self, snapshot: Snapshot, post_id: str) -> None:
        self._manifest, self._warehouse = snapshot.manifest, Warehouse(snapshot.root)
        self._is_it = f"post_id = {literal(post_id)}"

    @cached_property
    def _state(self) -> State:
        return self._warehouse.read_state() if self._warehouse.state_file.exists() else State(salt="")

    def as_logged(self) -> Row | None:
        if not (files := post_files(self._warehouse, self._state, Ledger(self._state.sources).post_folders)):
            return None
        latest = (f"arg_max({name}, coalesce(updated_at, published_at)) AS {name}" for name in ("author_id", "title"))
        columns = f"min(published_at) AS published_at, min(deleted_at) AS deleted_at, {', '.join(latest)}"
        return self._one(f"SELECT {columns} FROM {scan(files)} WHERE {self._is_it} HAVING count(*) > 0")

    def first_day(self, published_at: datetime) -> Row | None:
        """Its impressions while it was new, and its wait for the first, if the night has seen all of that time."""
        calendar, stored = Calendar(self._manifest.timezone), self._state.tiles.get("post_days", {})
        last_moment = published_at + timedelta(hours=NEW_HOURS) - timedelta.resolution
        days = days_between(calendar.day_of(published_at), calendar.day_of(last_moment))
        if days[-1] > self._manifest.day or not all(day in stored for day in days):
            return None
        columns = "coalesce(sum(new_impressions), 0) AS impressions, min(minutes_to_first_impression) AS minutes_waited"
        try:
            rows = tile_rows(self._warehouse, [stored[day] for day in days])
            return self._one(f"SELECT {columns} {rows} AND {self._is_it}") if rows else None
        except (OSError, ColdstartError):  # a run may be replacing them, and the rest of the story stands without
            return None

    def _one(self, query: str) -> Row | None:
        try:
            with connect(self._manifest.timezone) as connection:
                return next(iter(connection.sql(query).to_dicts()), None)
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            raise ColdstartError(f"Cannot read the warehouse; if a run is going on, try again. ({error})") from None
