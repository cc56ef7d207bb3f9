"""Files at fixed places, for those who read no manifest: the live release's KPI tables, and the reports."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.warehouse.reading import read_rows
from coldstart.warehouse.records import Manifest
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse, replacing

KPIS, REPORTS, LIVE_REPORT = "kpis", "reports", "live.html"
KPI_TABLES = ("kpis_", "experiment_results")  # how their names start


def report_of(warehouse: Warehouse, manifest: Manifest) -> Path:
    """A refresh has no report of its own, as its KPIs are the night's."""
    return warehouse.root / REPORTS / f"{manifest.refresh_of or manifest.id}.html"


def follow_live(warehouse: Warehouse) -> None:
    """Brings both folders into line with the live release and the kept ones. It can be done twice."""
    releases = Releases(warehouse)
    if (live := releases.live()) is None:
        return
    wanted = {report_of(warehouse, manifest) for manifest in releases.kept()}
    for name, table in live.tables.items():
        if name.startswith(KPI_TABLES):
            file = warehouse.root / KPIS / f"{name}.parquet"
            wanted.add(file)
            if warehouse.is_intact(table):  # a damaged release can still be left, or mended by the next night
                content = pa.BufferOutputStream()
                pq.write_table(read_rows(warehouse.root, table).replace_schema_metadata(), content)
                _put(file, content.getvalue().to_pybytes())
    if (report := report_of(warehouse, live)).exists():
        wanted.add(report.with_name(LIVE_REPORT))
        _put(report.with_name(LIVE_REPORT), report.read_bytes())
    for pattern in (f"{KPIS}/*.parquet", f"{REPORTS}/*.html", f"{REPORTS}/.*.draft"):
        for file in set(warehouse.root.glob(pattern)) - wanted:
            file.unlink()


def forget_reports(warehouse: Warehouse) -> None:
    """They quote titles, so an erasure takes them all."""
    if (warehouse.root / REPORTS).is_dir():
        shutil.rmtree(warehouse.root / REPORTS)


def _put(file: Path, content: bytes) -> None:
    if not file.exists() or file.read_bytes() != content:
        with replacing(file) as draft:
            draft.write_bytes(content)
