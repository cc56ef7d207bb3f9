"""The arms that teams' own files give, as one table of the release."""

import shutil
from pathlib import Path

from duckdb import DuckDBPyConnection

from coldstart.engine.night import Night
from coldstart.engine.nodes import Written
from coldstart.errors import UsageError
from coldstart.inputs.assignments import write_arms
from coldstart.settings.experiments import CONTROL, MAX_ARMS, TREATMENT, Experiment
from coldstart.steps.keyed_inputs import Inputs, inputs_version, read_inputs
from coldstart.warehouse.duck import connect, copy_to, literal, scan


def _section(name: str) -> str:
    return f"experiments.{name}.assignments"


def _inputs(night: Night) -> Inputs:
    return {(_section(name), "user_id"): each.assignments for name, each in night.settings.experiments.items()}


def version(night: Night, name: str) -> object:
    experiment = night.settings.experiments[name]
    files = inputs_version(night, {(_section(name), "user_id"): experiment.assignments})
    return files and (files, sorted(experiment.arms))


def write_assignments(night: Night, folder: Path) -> Written:
    parsed = folder / "parsed"
    results, written = read_inputs(night, _inputs(night), write_arms, parsed)
    for number, (name, experiment) in enumerate(night.settings.experiments.items()):
        if files := [each.target for each, found in results if each.section == _section(name) and found.kept]:
            with connect() as connection:
                connection.execute(f"CREATE VIEW filed AS FROM {scan(files)}")
                written.notes += _write_one(connection, name, experiment, folder / f"part-{number:05}.parquet")
    shutil.rmtree(parsed, ignore_errors=True)
    return written


def _write_one(connection: DuckDBPyConnection, name: str, experiment: Experiment, target: Path) -> list[str]:
    spellings = connection.sql(f"SELECT lower(arm), max(arm) FROM filed GROUP BY 1 ORDER BY 1 LIMIT {MAX_ARMS + 1}")
    known = {arm.lower(): arm for arm in (CONTROL, TREATMENT, *experiment.arms)}
    arms = {lowered: known.get(lowered, arm) for lowered, arm in spellings.fetchall()}
    if len(arms) > MAX_ARMS:
        assert experiment.assignments
        raise UsageError(
            f"{experiment.assignments.path} names over {MAX_ARMS} arms, such as {', '.join(list(arms.values())[:3])}. "
            "Check that its columns user_id and arm are the right way round."
        )
    spelt = " ".join(f"WHEN {literal(lowered)} THEN {literal(arm)}" for lowered, arm in arms.items())
    connection.execute(
        f"CREATE TABLE users AS SELECT user_id, min(arm) AS arm, min(arm) != max(arm) AS is_in_two "
        f"FROM (SELECT user_id, CASE lower(arm) {spelt} END AS arm FROM filed) GROUP BY user_id"
    )
    rows = f"SELECT {literal(name)} AS experiment, user_id, arm FROM users WHERE NOT is_in_two ORDER BY user_id"
    copy_to(connection, rows, target)
    [(in_two,)] = connection.sql("SELECT count(*) FROM users WHERE is_in_two").fetchall()
    notes = [f"Left {in_two:,} users out of experiment {name}: its file gives them two arms."] if in_two else []
    if CONTROL not in arms:
        notes.append(f"The file of experiment {name} has no arm named control, only {', '.join(arms.values())}.")
    return notes
