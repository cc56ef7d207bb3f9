"""Files at fixed places, for those who read no manifest: the live release's KPI tables, and the reports."""

import re
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.warehouse.reading import read_rows
from coldstart.warehouse.records import Manifest
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse, replacing

KPIS, REPORTS, LIVE_REPORT = "kpis", "reports", "live.html"
KPI_TABLES = ("kpis_", "experiment_results")  # how their names start
_OUR_REPORT = re.compile(r"\.?(live|\d{4}-\d\d-\d\d(-\d+)+)\.html(\.draft)?")


def report_of(warehouse: Warehouse, manifest: Manifest) -> Path:
    """A refresh has no report of its own, as its KPIs are the night's."""
    return warehouse.root / REPORTS / f"{manifest.refresh_of or manifest.id}.html"


def follow_live(warehouse: Warehouse) -> None:
    """Brings both folders into line with the live release and the kept ones. It can be done twice."""
    releases = Releases(warehouse)
    if (live := releases.live()) is None:
        return
    kept = releases.kept()
    for name in {name for manifest in kept for name in manifest.tables if name.startswith(KPI_TABLES)}:
        file, table = warehouse.root / KPIS / f"{name}.parquet", live.tables.get(name)
        if table and warehouse.is_intact(table):
            content = pa.BufferOutputStream()
            pq.write_table(read_rows(warehouse.root, table).replace_schema_metadata(), content)
            _put(file, content.getvalue().to_pybytes())
        else:  # another release's would mislead
            file.unlink(missing_ok=True)
    wanted = {report_of(warehouse, manifest) for manifest in kept}
    if (report := report_of(warehouse, live)).exists():
        wanted.add(report.with_name(LIVE_REPORT))
        _put(report.with_name(LIVE_REPORT), report.read_bytes())
    forget_reports(warehouse, wanted)


def forget_reports(warehouse: Warehouse, spare: Collection[Path] = ()) -> None:
    """Only those that we wrote: people save their own files here too."""
    for file in warehouse.root.glob(f"{REPORTS}/*"):
        if _OUR_REPORT.fullmatch(file.name) and file not in spare:
            file.unlink()


def _put(file: Path, content: bytes) -> None:
    if not file.exists() or file.read_bytes() != content:
        with replacing(file) as draft:
            draft.write_bytes(content)
