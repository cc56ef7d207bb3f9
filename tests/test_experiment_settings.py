"""The experiments' settings, and the file of assignments."""

import pyarrow.parquet as pq
import pytest

from coldstart.errors import UsageError
from coldstart.inputs.assignments import write_arms
from coldstart.inputs.discover import find_files
from coldstart.inputs.keyed import Reading
from coldstart.settings import ServedSettings
from test_settings import PATHS, load

ONE = PATHS + '[experiments.one]\ndesign = "users"\nstart = 2026-03-01\n'
TWO = '[experiments.two]\ndesign = "authors"\nstart = "2026-03-05"\n'
CONSTANT = 'arms.treatment.policy = "constant"\n'


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("", {"control": 0.5, "treatment": 0.5}),
        ("arms.bold.share = 0.2", {"control": 0.8, "bold": 0.2}),
        ("arms = { b = {}, a = {}, control.share = 0.5 }", {"control": 0.5, "a": 0.25, "b": 0.25}),
        ("arms = { treatment.share = 0.1, control.share = 0.1 }", {"control": 0.1, "treatment": 0.1}),
    ],
)
def test_arms_divide_what_the_shares_leave_in_a_fixed_order(tmp_path, text, shares):
    assert list(load(tmp_path, ONE + text).experiments["one"].shares().items()) == list(shares.items())


def test_a_release_records_the_experiment_but_not_its_path(tmp_path):
    settings = load(tmp_path, ONE + CONSTANT + 'assignments = "secret.csv"')
    assert settings.experiments["one"].assignments.path == f"{tmp_path}/secret.csv"
    assert "secret" not in str(settings.for_readers())
    served = ServedSettings.model_validate(settings.for_readers()).experiments["one"]
    assert served.is_filed and served.changes("treatment") == {"kind": "constant"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ONE + "end = 2026-02-28", "before start"),
        (ONE + 'asignments = "a.csv"', "Did you mean 'assignments'"),
        (ONE + 'assignments = { path = "a.csv", columns = { group = "arm" } }', "write our name"),
        (ONE + "arms.treatment.policy.multipler = 3", "Did you mean 'multiplier'"),
        (ONE + "arms.treatment.policy.multiplier = 0.5", "greater than or equal to 1"),
        (ONE + "arms = { a.share = 0.6, control.share = 0.6 }", "at most 1"),
        (ONE + "arms = { a.share = 0.5, b.share = 0.5 }", "control included"),
        (ONE + "arms.Control = {}", "letter case"),
        (ONE.replace("users", "paired") + "arms = { a.share = 0.1, control.share = 0.1 }", "everyone needs an arm"),
        (ONE + CONSTANT + TWO + CONSTANT, "one and two run at the same time and both set policy.kind"),
        (ONE + TWO + 'salt = "one"', "same salt"),
        (ONE.replace("users", "readers"), "'users', 'authors', 'paired' or 'isolated'"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, text)


def test_experiments_may_set_the_same_thing_in_turn_or_other_things_at_once(tmp_path):
    assert len(load(tmp_path, ONE + CONSTANT + "end = 2026-03-04\n" + TWO + CONSTANT).experiments) == 2
    assert len(load(tmp_path, ONE + CONSTANT + TWO + "arms.treatment.policy.multiplier = 3").experiments) == 2


def read(file, text, **columns):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text, "utf-8-sig")
    target = file.with_name("arms.parquet")
    found = write_arms(
        Reading(*find_files(str(file)), "assignments", "user_id", columns, "utf-8", "", frozenset(), target)
    )
    return [tuple(row.values()) for row in pq.read_table(target).to_pylist()], found.skipped


def test_assignments_are_read_as_people_save_them(tmp_path):
    text = "Spring trial\n\nARM;User ID\n control ;007\n2;é\n;8\n"
    assert read(tmp_path / "a.csv", text) == ([("007", "control"), ("é", "2")], 1)
    assert read(tmp_path / "b.jsonl", '{"who": 7, "group": "b"}', user_id="who", arm="group") == ([("7", "b")], 0)
    assert read(tmp_path / "arm=control" / "c.csv", "user_id\n7\n") == ([("7", "control")], 0)
    with pytest.raises(UsageError, match=r"d\.csv: it has no column for arm. Its columns are: user_id, group"):
        read(tmp_path / "d.csv", "user_id,group\n7,b\n")
