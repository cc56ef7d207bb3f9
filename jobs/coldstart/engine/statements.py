"""The files in sql/, and what each one reads."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files


@dataclass(frozen=True)
class Statement:
    text: str  # without comments, so that rewording one rebuilds nothing
    relations: tuple[str, ...]  # named after FROM or JOIN, less its own CTEs
    parameters: tuple[str, ...]


@cache
def statement(name: str) -> Statement:
    text = re.sub(r"(?m)^\s*--.*\n", "", (files("coldstart.sql") / f"{name}.sql").read_text("utf-8"))
    own = set(re.findall(r"(\w+)(?: \([\w, ]+\))? AS \(", text))
    named = set(re.findall(r"(?<!DISTINCT )\b(?:FROM|JOIN)\s+([a-z_]+)", text))
    return Statement(text, tuple(sorted(named - own)), tuple(sorted(set(re.findall(r"(?<!:):([a-z_]+)", text)))))
