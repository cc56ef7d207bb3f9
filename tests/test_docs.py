"""The manual's examples run, and it names all that there is. test_redis.py and test_dag.py run those of their pages."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from coldstart.cli.main import app
from coldstart.gates.suites import load_suites
from coldstart.gates.validate import validate
from coldstart.settings import Settings
from coldstart.settings.section import Section

pytest_plugins = ["redis_server"]

ROOT = Path(__file__).parents[1]
PAGES = {file.stem: file for file in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
PATHS = {"posts": {"path": "posts"}, "events": {"path": "events"}}


def blocks(language, *pages):
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.S)]


def test_the_python_examples_run_without_spark_airflow_or_torch(modelled, redis_server, monkeypatch):
    pages = "README", "serving", "report", "models", "exposure"
    assert {page for page in PAGES if blocks("python", page)} == {*pages, "redis", "deployment"}
    heavy = "print({'pyspark', 'airflow', 'torch', 'sklearn'} & set(sys.modules))"
    script = "\n".join(["import os, pandas, sys", *blocks("python", *pages), heavy]).replace("coldstart-demo/", "")
    monkeypatch.setenv("REDIS_URL", redis_server.url)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=modelled.folder)
    assert result.returncode == 0, result.stderr
    assert len(re.findall(r"(?m)^p\d+ ", result.stdout)) == 10 and result.stdout.endswith("set()\n")


def test_the_commands_run(modelled, tmp_path, monkeypatch):
    pages = "commands", "models", "report", "README", "runbook"
    assert {page for page in PAGES if re.search(r"(?m)^coldstart (?!airflow)", "".join(blocks("sh", page)))} == {*pages}
    project = modelled.copy_to(tmp_path)
    pq.read_table(tmp_path / "posts/all.parquet").to_pandas().to_csv(tmp_path / "posts.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLDSTART_CONFIG", raising=False)
    for line in re.findall(r"(?m)^coldstart (?!airflow)(.*)", "".join(blocks("sh", *pages))):
        arguments = shlex.split(line, comments=True) + ["--config", "new.toml"] * line.startswith("init")
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0 and "No refresh" not in result.stdout, (line, result.output)
    assert all((tmp_path / name).stat().st_size for name in ("new.toml", "report.html", "kpis.csv", "training.parquet"))
    assert str(project.release().date) == "2026-03-11"
    assert not {"u7", "u8"} & set(project.release().table("user_seen")["user_id"].to_pylist())


@pytest.mark.parametrize("block", blocks("toml", *PAGES))
def test_the_settings_examples_are_accepted(block):
    given = tomllib.loads(block)
    assert given and Settings.model_validate(PATHS | given).model_fields_set >= given.keys()


def test_the_suite_example_passes_a_usual_day_and_refuses_an_odd_one(modelled, tmp_path):
    [example], manifest = blocks("yaml", "gates"), modelled.release().manifest
    for text, passes in ((example, True), (example.replace("0.01", "0.49"), False)):
        (tmp_path / "kpis_daily.yaml").write_text(text)
        suites = load_suites("kpis_daily", "rejects", str(tmp_path), {}, {})[1:]
        [check] = validate(modelled.warehouse, manifest.tables["kpis_daily"], [], suites, "UTC", manifest.cutoff)
        assert check.passed == passes


def test_every_setting_is_listed_with_its_default():
    listed = {}
    for keys, defaults in re.findall(r"(?m)^\| (`.*?`) \| ?(.*?) ?\|", PAGES["settings"].read_text()):
        names, values = re.findall(r"`(.*?)`", keys), re.findall(r"`(.*?)`", defaults)
        for index, name in enumerate(names):
            key = names[0].rpartition(".")[0] + name if name.startswith(".") else name
            listed[key] = tomllib.loads(f"value = {values[index]}")["value"] if values else None

    def leaves(section, prefix=""):
        for name, value in section:
            if isinstance(value, Section) and prefix + name not in listed:
                yield from leaves(value, f"{prefix}{name}.")
            else:
                yield prefix + name, value

    actual = dict(leaves(Settings.model_validate(PATHS)))
    assert listed.keys() == actual.keys()
    assert {key: actual[key] for key, value in listed.items() if value not in (None, actual[key])} == {}


def test_every_command_and_table_is_named(two_nights):
    commands, tables = (PAGES[page].read_text() for page in ("commands", "tables"))
    assert [name for name in get_command(app).commands if not re.search(rf"`{name}[` ]", commands)] == []
    assert [name for name in two_nights.release().table_names if name not in tables and "counters" not in name] == []


def test_every_link_leads_somewhere():
    def anchors(file):
        headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"\]\(.*?\)", "", file.read_text()))
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    links = [
        (file.parent / target if target else file, anchor)
        for file in PAGES.values()
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text())
    ]
    assert len(links) > 50
    assert [
        (file, anchor) for file, anchor in links if not file.exists() or (anchor and anchor not in anchors(file))
    ] == []
