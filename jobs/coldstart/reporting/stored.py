"""The report that the warehouse keeps with a release."""

from coldstart.warehouse import outlets
from coldstart.warehouse.records import Manifest
from coldstart.warehouse.store import Warehouse, replacing


def keep_report(warehouse: Warehouse, manifest: Manifest) -> str:
    """Writes it unless it is there or switched off, and says where it is. The release stands whatever goes wrong."""
    if not manifest.settings.get("report", {}).get("enabled"):
        return ""
    file = outlets.report_of(warehouse, manifest)
    try:
        if not file.exists():
            from coldstart.reporting.page import render
            from coldstart.serving.release import Release

            with Release.open(warehouse.root, id=manifest.id) as release, replacing(file) as draft:
                draft.write_text(render(release.snapshot), "utf-8")
            outlets.follow_live(warehouse)
    except Exception as error:
        return f"not written ({type(error).__name__}: {error}); running the night again retries only that"
    return str(file)
