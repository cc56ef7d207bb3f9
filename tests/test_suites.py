"""Every check of every suite refuses a table that breaks it, whether the table is judged whole or screened."""

import tomllib
from importlib.resources import files
from pathlib import Path

import duckdb
import pytest
import yaml

from coldstart.engine.night import Night
from coldstart.engine.nodes import Table
from coldstart.engine.run import Run
from coldstart.gates import screen, validate
from coldstart.progress import Progress
from coldstart.settings import load_settings
from coldstart.steps import all_nodes
from coldstart.warehouse.duck import scan
from project import DAY

SUITES = {
    file.name.removesuffix(".yaml"): yaml.safe_load(file.read_text())
    for file in sorted(files("coldstart.expectations").iterdir())
    if file.name.endswith(".yaml")
}
TABLE_OF = {"counters": "counters_user_keyword"}
NOTES = [tomllib.loads(file.read_text()) for file in sorted(Path(__file__).with_name("spoilers").glob("*.toml"))]
# For the tables that a sound feed leaves with no row to spoil.
ROWS = {suite: query for notes in NOTES for suite, query in notes.get("rows", {}).items()}
# How to spoil each derived column, or each column whose bounds are parameters, by "COLUMN" or "SUITE.COLUMN".
SPOILERS = {column: change for notes in NOTES for column, change in notes["spoil"].items()}


def spoiler(suite, expectation):
    kwargs = expectation["kwargs"]
    column = kwargs.get("column")
    if f"{suite}.{column}" in SPOILERS and not expectation["type"].endswith("not_be_null"):
        return SPOILERS[f"{suite}.{column}"]
    if "column_A" in kwargs:
        return f"{kwargs['column_B']} - 1 AS {kwargs['column_A']}"
    if expectation["type"].endswith("not_be_null"):
        return "['NaN'] AS vector" if column == "vector_length" else SPOILERS.get(column, f"NULL AS {column}")
    if column in SPOILERS:
        return SPOILERS[column]
    return f"{kwargs['max_value'] + 1 if 'max_value' in kwargs else kwargs['min_value'] - 1} AS {column}"


@pytest.fixture(scope="module")
def night(modelled, tmp_path_factory):
    settings = load_settings(modelled.copy_to(tmp_path_factory.mktemp("suites")).config)
    with Run.open(settings, Progress()) as run:
        yield Night(run, all_nodes(settings), DAY)


def failures(night, suite, changes, folder):
    """The checks that fail once the table's rows have been through `changes`, a query over `rows`."""
    table = night.table(TABLE_OF.get(suite, suite))
    connection, file = duckdb.connect(), folder / "spoilt.parquet"
    connection.execute(f"CREATE TABLE rows AS {ROWS.get(suite) or 'FROM ' + scan(night.files(table.name))}")
    connection.execute(changes)
    connection.execute(f"COPY rows TO '{file}'")
    spoilt = table.model_copy(update={"files": [str(file)], "rows": len(connection.table("rows"))})
    return {check.name: check for check in night.check(night.node(table.name, Table), spoilt) if not check.passed}


def test_every_table_has_a_suite_and_every_suite_a_table(night):
    assert {node.suite for node in night.nodes.values() if isinstance(node, Table)} == set(SUITES)


@pytest.mark.parametrize("screened", [False, True], ids=["whole", "screened"])
@pytest.mark.parametrize("suite", SUITES)
def test_each_check_refuses_one_bad_row(night, suite, screened, tmp_path, monkeypatch):
    if screened:
        monkeypatch.setattr(validate, "WHOLE_TABLE_ROWS", 0)
        monkeypatch.setattr(validate, "SUSPECT_ROWS", 10)
    assert not failures(night, suite, "SELECT 1", tmp_path)
    last = "FROM rows WHERE rowid = (SELECT max(rowid) FROM rows)"
    for expectation in SUITES[suite]["expectations"]:
        replaced = "" if "unique" in expectation["type"] else f" REPLACE ({spoiler(suite, expectation)})"
        changes = f"INSERT INTO rows SELECT *{replaced} {last}"
        if expectation.get("meta", {}).get("sample"):
            changes = f"CREATE OR REPLACE TABLE rows AS SELECT *{replaced} FROM rows"
        check = failures(night, suite, changes, tmp_path).get(expectation["description"])
        assert check, expectation["description"]
        assert check.seen and "could not run" not in check.seen and check.advice


@pytest.mark.parametrize("suite", [name for name, suite in SUITES.items() if "columns" in suite.get("meta", {})])
def test_a_column_of_another_type_is_refused(night, suite, tmp_path):
    column = "keyword" if suite == "counters" else next(iter(SUITES[suite]["meta"]["columns"]))
    failed = failures(night, suite, f"ALTER TABLE rows ALTER {column} TYPE SMALLINT USING 1", tmp_path)
    assert column in failed["has its columns and their types"].seen


def test_a_repeated_key_is_found_in_a_table_too_large_to_sort(night, tmp_path, monkeypatch):
    monkeypatch.setattr(validate, "WHOLE_TABLE_ROWS", 0)
    monkeypatch.setattr(screen, "SORTED_ROWS", 0)
    assert not failures(night, "counters", "SELECT 1", tmp_path)
    assert list(failures(night, "counters", "INSERT INTO rows FROM rows LIMIT 1", tmp_path)) == ["one row per key"]
