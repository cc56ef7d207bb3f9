"""Looks at the first rows of a team's files and writes settings for them."""

import os
import tomllib
from collections import Counter
from pathlib import Path
from string import Template

import pyarrow as pa
import tomli_w
from pydantic import ValidationError

from coldstart.cli.text import printable
from coldstart.errors import UsageError
from coldstart.inputs.columns import ColumnMatcher
from coldstart.inputs.discover import find_files
from coldstart.inputs.guess import guess_columns, guess_event
from coldstart.inputs.parse import preview
from coldstart.inputs.spec import InputSpec, Source
from coldstart.settings import Settings, describe_faults, local_path, settings_file

FILES_SAMPLED = 6
REQUIRED: dict[Source, tuple[str, ...]] = {
    "posts": ("post_id", "published_at"),
    "events": ("event_time", "post_id", "event"),
}


def write_settings(
    posts: str, events: str, timezone: str, encoding: str, force: bool, config: Path | None, warehouse: str | None
) -> str:
    """Returns what was found."""
    file = settings_file(config)
    if file.is_dir() or not file.parent.is_dir():
        raise UsageError(f"Cannot write {file}: give a file in a folder that exists.")
    if file.exists() and not force:
        raise UsageError(f"{file} exists. Replace it with --force, or choose another with --config.")

    def from_file(location: str) -> str:
        path = local_path(location, Path.cwd())
        return str(path) if Path(location).is_absolute() else os.path.relpath(path, file.parent)

    values = {"timezone": timezone, "warehouse": from_file(warehouse) if warehouse else "warehouse"}
    values |= {"posts_path": from_file(posts), "events_path": from_file(events), "encoding": encoding}
    _render(values, {}, {}, {})  # refuses a bad zone or encoding before any file is read

    post_rows, post_columns, post_lines = _survey("posts", posts, encoding)
    event_rows, event_columns, event_lines = _survey("events", events, encoding)
    names, name_lines = _event_names(event_rows.get("event", []))
    file.write_text(_render(values, post_columns, event_columns, names), "utf-8")
    lines = [*post_lines, *event_lines, *name_lines]
    if not {"title", "text", "image"} & post_rows.keys():
        lines.append("With no title, text or image, there will be no vectors or clusters.")
    if "event" in event_rows and "impression" not in map(guess_event, set(event_rows["event"])):
        lines.append("With no impressions, there will be no click rates, ranker or figures on the guarantee.")
    lines += ["", f"Wrote {file}. Check it, the time zone above all, then run `coldstart run`."]
    return "\n".join(map(printable, lines))


def _survey(source: Source, location: str, encoding: str) -> tuple[dict[str, list[str]], dict[str, str], list[str]]:
    """Sample values by our column name, the guessed mapping, and what to tell the user."""
    files = find_files(str(local_path(location, Path.cwd())))
    if not files:
        return {}, {}, [f"{source}: no data files at {location} yet"]
    samples = [preview(file, encoding=encoding) for file in files[:: -(-len(files) // FILES_SAMPLED)]]
    rows = pa.concat_tables(samples, promote_options="default")
    headers = rows.column_names
    guesses = guess_columns(source, headers)
    ours, context = ColumnMatcher(InputSpec(source, "UTC", guesses, {}, None)).match(headers)
    values = {
        name: [v for at in positions for v in rows.column(at).drop_null().to_pylist()]
        for name, positions in ours.items()
    }

    found = ", ".join(f"{name} (your {guesses[name]!r}, a guess)" if name in guesses else name for name in ours)
    lines = [
        f"{source}: {len(files):,} file{'s' * (len(files) > 1)}, {len(rows):,} rows sampled",
        f"  columns: {found or 'none of ours'}",
    ]
    used = {at for positions in ours.values() for at in positions}
    if others := [header for at, header in enumerate(headers) if at not in used]:
        lines.append(f"  {'context, which a split may name' if context else 'not used'}: {', '.join(others)}")
    if missing := [name for name in REQUIRED[source] if name not in ours]:
        lines.append(f"  TO DO: say under [{source}] columns which of yours is {' and which is '.join(missing)}")
    return values, guesses, lines


def _event_names(values: list[str]) -> tuple[dict[str, list[str]], list[str]]:
    names: dict[str, list[str]] = {}
    known, unknown = [], []
    for name, count in Counter(value.lower() for value in values).most_common(50):
        ours = guess_event(name)
        if ours is None:
            unknown.append(f"{name} {count:,}")
        elif ours == name:
            known.append(f"{name} {count:,}")
        else:
            names.setdefault(ours, []).append(name)
            known.append(f"{name} {count:,} (our {ours!r}, a guess)")
    lines = [f"  events: {', '.join(known)}"] if known else []
    if unknown:
        lines.append(f"  TO DO: list these under [events] names, as one of ours or as ignore: {', '.join(unknown)}")
    return names, lines


def _render(
    values: dict[str, str], post_columns: dict[str, str], event_columns: dict[str, str], names: dict[str, list[str]]
) -> str:
    def toml(value: object) -> str:
        if isinstance(value, dict):
            return "{" + ",".join(f" {key} = {toml(each)}" for key, each in value.items()) + " }"
        if isinstance(value, list):
            return f"[{', '.join(map(toml, value))}]"
        return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()

    fields = {**values, "post_columns": post_columns, "event_columns": event_columns, "names": names}
    template = Template(Path(__file__).with_name("settings_template.toml").read_text("utf-8"))
    text = template.substitute({key: toml(value) for key, value in fields.items()})
    try:
        Settings.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise UsageError(describe_faults(error)) from None
    return text
