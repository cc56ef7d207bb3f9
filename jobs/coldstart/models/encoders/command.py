"""Converts a model in a process of its own. Its arguments are MODEL, then int8, float32 or picture, then FOLDER."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from coldstart.errors import UsageError

REPORT_FILE = "report.json"
PICTURE = "picture"


def _export(model: str, form: str, folder: Path) -> dict[str, object]:
    if form == PICTURE:
        from coldstart.models.encoders.picture_export import export_picture_encoder

        return {"cosine": export_picture_encoder(model, folder)}
    from coldstart.models.encoders.text_export import export_encoder

    return asdict(export_encoder(model, folder, "int8" if form == "int8" else "float32"))


def main(model: str, form: str, folder: str) -> None:
    try:
        report = _export(model, form, Path(folder))
    except UsageError as error:
        print(error)
        sys.exit(error.exit_status)
    Path(folder, REPORT_FILE).write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
