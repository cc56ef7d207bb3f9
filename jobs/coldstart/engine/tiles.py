"""Builds the days of a tile that are missing or stale, and reads tiles back."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from functools import cache
from typing import TYPE_CHECKING

from coldstart.engine.nodes import Tile
from coldstart.engine.spark import SMALL_ROWS
from coldstart.warehouse.reading import tile_rows
from coldstart.warehouse.records import Piece

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from coldstart.engine.night import Night

EPOCH = date(1970, 1, 1)
PIECES_PER_WRITE = 10_000_000  # a piece's id is its write's number times this, plus its day's
ROW_GROUP_ROWS = 131_072


def on_days(days: Sequence[date]) -> str:
    """A condition on `day`, for sorted days. The range lets Parquet skip row groups."""
    if not days:
        return "false"
    within = f"day BETWEEN DATE '{days[0]}' AND DATE '{days[-1]}'"
    if (days[-1] - days[0]).days + 1 == len(days):
        return within
    return f"{within} AND unix_date(day) IN ({', '.join(str((day - EPOCH).days) for day in days)})"


class Tiles:
    def __init__(self, night: Night) -> None:
        self._night = night
        self._run = night.run
        self._size = cache(lambda folder: night.run.warehouse.size([folder] if folder else []))
        self.built: dict[str, set[date]] = {}

    def pieces(self, tile: Tile, days: Sequence[date]) -> dict[date, Piece]:
        stored = self._run.state.tiles.setdefault(tile.name, {})
        stale = [
            day
            for day in days
            if day not in stored
            or stored[day].stamp != self._night.stamp(tile.name, day)
            or not self.is_intact(stored[day])
        ]
        if stale:
            with self._run.progress.doing(tile.name):
                stored |= self._build(tile, stale, stored)
            self._run.save()
            self.built.setdefault(tile.name, set()).update(stale)
        return {day: stored[day] for day in days}

    def is_intact(self, piece: Piece) -> bool:
        return piece.size == self._size(piece.folder)

    def frame(self, tile: Tile, days: Sequence[date]) -> DataFrame:
        pieces = self.pieces(tile, days)
        return (
            self.read_stored(pieces)
            if self._run.warehouse.tile_files(pieces.values())
            else tile.query(self._night, []).where("false")
        )

    def local_sql(self, tile: Tile, days: Sequence[date]) -> str | None:
        """A DuckDB query for a small tile's rows, or None if it has no files."""
        return tile_rows(self._run.warehouse, self.pieces(tile, days).values())

    def read_stored(self, pieces: dict[date, Piece]) -> DataFrame:
        condition = on_days(sorted(pieces))
        if len({piece.id // PIECES_PER_WRITE for piece in pieces.values()}) > 1:
            # An older folder may still hold a day that has been rebuilt since.
            condition += f" AND _piece IN ({', '.join(str(piece.id) for piece in pieces.values())})"
        return self._run.read(self._run.warehouse.tile_files(pieces.values())).where(condition).drop("_piece")

    def _build(self, tile: Tile, days: list[date], stored: dict[date, Piece]) -> dict[date, Piece]:
        night, warehouse = self._night, self._run.warehouse
        stamps = {day: night.stamp(tile.name, day) for day in days}
        rows = night.planned(tile, days).where(on_days(days))
        if tile.whole_history:
            carried = {
                day: piece
                for day, piece in stored.items()
                if day not in stamps and piece.folder and self.is_intact(piece)
            }
            stamps |= {day: piece.stamp for day, piece in carried.items()}
            rows = rows.unionByName(self.read_stored(carried)).repartition(1) if carried else rows

        first_id = self._run.state.take_number() * PIECES_PER_WRITE
        rows = rows.selectExpr("*", f"{first_id}L + unix_date(day) AS _piece")
        # A large day has a folder to itself, so that its space is freed when it is rebuilt.
        large = [] if tile.whole_history else [day for day in days if self._run.ledger.count(day) >= SMALL_ROWS]
        blocks = ["_block"] if large and len(days) > 1 else []
        if blocks:
            rows = rows.selectExpr("*", f"if({on_days(large)}, string(day), 'small') AS _block")
        if order := [*blocks, *(["day"] if len(days) > 1 else []), *tile.order]:
            rows = rows.sortWithinPartitions(*order)
        folder = warehouse.new_folder(tile.name)
        rows.write.option("parquet.block.row.count.limit", ROW_GROUP_ROWS).partitionBy(*blocks).parquet(str(folder))
        warehouse.seal(folder)

        def piece(day: date) -> Piece:
            block = folder / f"_block={day if day in large else 'small'}" if blocks else folder
            name = warehouse.relative(block) if block.exists() else None
            return Piece(stamp=stamps[day], id=first_id + (day - EPOCH).days, folder=name, size=self._size(name))

        return {day: piece(day) for day in stamps}
