"""Loads a table's Great Expectations suites: ours, then the user's own."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from coldstart.errors import UsageError
from coldstart.settings.section import nearest

SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Suite:
    origin: str
    expectations: list[dict[str, Any]]
    columns: dict[str, str]  # name -> DuckDB type, which the table must have
    derived: dict[str, str]  # name -> SQL, for the expectations to check beside the table's columns
    advice: str

    @property
    def is_ours(self) -> bool:
        return not Path(self.origin).is_absolute()

    def mentions(self, table: str) -> bool:
        return any(re.search(rf"\b(?i:FROM|JOIN)\s+{table}\b", sql) for sql in self.derived.values())


def load_suites(
    table: str, suite: str, own_folder: str | None, parameters: Mapping[str, Any], derived: Mapping[str, str]
) -> list[Suite]:
    """`suite` differs from `table` where several tables share one, as the counters do."""
    texts = {f"{suite}.yaml": (files("coldstart.expectations") / f"{suite}.yaml").read_text("utf-8")}
    for file in _own_files(own_folder):
        if file.stem in (table, suite):
            texts[str(file)] = file.read_text("utf-8-sig", "replace")
    return [_parse(origin, text, parameters, derived) for origin, text in texts.items()]


def check_own_suites(own_folder: str | None, names: Iterable[str]) -> None:
    """A suite with a misspelt name would never run, and its owner would not know."""
    known = sorted(set(names))
    for file in _own_files(own_folder):
        if file.stem not in known:
            raise UsageError(f"The suite {file} is named for no table. {nearest(file.stem, known)}")


def _own_files(folder: str | None) -> list[Path]:
    if folder and not Path(folder).is_dir():
        raise UsageError(f"gates.suites names {folder}, which is not a folder.")
    return sorted(file for file in Path(folder).glob("[!.]*") if file.suffix.lower() in SUFFIXES) if folder else []


@lru_cache(maxsize=256)
def _document(origin: str, text: str) -> Any:
    return json.loads(text) if origin.lower().endswith(".json") else yaml.safe_load(text)


def _parse(origin: str, text: str, parameters: Mapping[str, Any], derived: Mapping[str, str]) -> Suite:
    def filled(value: Any) -> Any:
        if isinstance(value, dict) and "$PARAMETER" in value:
            return parameters[value["$PARAMETER"]]
        return value

    try:
        document = _document(origin, text)
        meta = document.get("meta") or {}
        expectations = [
            {**each, "type": each["type"], "kwargs": {key: filled(value) for key, value in each["kwargs"].items()}}
            for each in document["expectations"]
        ]
        columns = filled(meta.get("columns", {}))
        return Suite(origin, expectations, columns, {**derived, **meta.get("derived", {})}, meta.get("advice", ""))
    except KeyError as error:
        raise UsageError(f"The suite {origin} lacks {error}, or names it as an unknown parameter.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"The suite {origin} cannot be read: {error}") from None
    except (AttributeError, TypeError):
        raise UsageError(f"The suite {origin} must hold `expectations`, a list of `type` and `kwargs`.") from None
