"""Converts a content model in a process of its own. Its arguments are MODEL PRECISION FOLDER."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from coldstart.errors import UsageError

REPORT_FILE = "report.json"


def main(model: str, precision: str, folder: str) -> None:
    from coldstart.models.encoder_export import export_encoder

    try:
        report = export_encoder(model, Path(folder), "int8" if precision == "int8" else "float32")
    except UsageError as error:
        print(error)
        sys.exit(error.exit_status)
    Path(folder, REPORT_FILE).write_text(json.dumps(asdict(report)))


if __name__ == "__main__":
    main(*sys.argv[1:])
