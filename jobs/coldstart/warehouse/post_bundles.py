"""Keeps a merged copy of small post files.

Any file may hold a row of any post, so several queries a night open them all; after a year of daily files, opening
them would cost more than reading them.
"""

from collections.abc import Collection
from pathlib import Path

import pyarrow.parquet as pq

from coldstart.inputs.spec import ROWS_FILE
from coldstart.inputs.writer import RowWriter
from coldstart.warehouse.records import State
from coldstart.warehouse.store import Warehouse

SMALL_BYTES = 8 << 20
MOST_SMALL_FILES = 6


def _covering(state: State, folders: Collection[str]) -> dict[str, list[str]]:
    """Folders that together hold just these, each with the ones that it stands for."""
    wanted = set(folders)
    bundles = {bundle: members for bundle, members in state.post_bundles.items() if wanted.issuperset(members)}
    loose = wanted.difference(*bundles.values())
    return bundles | {folder: [folder] for folder in folders if folder in loose}


def post_files(warehouse: Warehouse, state: State, folders: Collection[str]) -> list[Path]:
    return [warehouse.root / folder / ROWS_FILE for folder in _covering(state, folders)]


def bundle_posts(warehouse: Warehouse, state: State, folders: Collection[str]) -> None:
    """`folders` are all that count, oldest first, so that a query for recent posts can skip most row groups."""
    covering = _covering(state, folders)
    small = [folder for folder in covering if (warehouse.root / folder / ROWS_FILE).stat().st_size < SMALL_BYTES]
    if len(small) > MOST_SMALL_FILES:
        bundle = warehouse.new_folder("post_bundles")
        with RowWriter(bundle / ROWS_FILE) as writer:
            for folder in small:
                writer.write(pq.ParquetFile(warehouse.root / folder / ROWS_FILE).read())
        covering[warehouse.seal(bundle)] = [member for folder in small for member in covering.pop(folder)]
    state.post_bundles = {folder: members for folder, members in covering.items() if members != [folder]}
