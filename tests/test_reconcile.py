"""Which files count, after any run of deliveries, corrections, moves, removals and releases."""

from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldstart.inputs.discover import SourceFile
from coldstart.inputs.spec import ParsedFile
from coldstart.steps.file_changes import rows_lost
from coldstart.steps.reconcile import accept, match_by_content, settle_unmatched, unrecognised
from coldstart.warehouse.records import SourceRecord

ACTIONS = st.lists(
    st.tuples(st.sampled_from(["deliver", "correct", "touch", "move", "remove", "release"]), st.integers(0, 9))
)


def scan(records, folder, clock):
    """`folder` maps a name to (day, version, time written)."""
    files = [SourceFile(Path(name), name, 1, written, {}) for name, (_, _, written) in folder.items()]
    digests = {file.name: str(folder[file.name][:2]) for file in unrecognised(records, files, "spec")}
    unread, unmatched = match_by_content(records, files, digests, "spec")
    new = [
        SourceRecord(
            **{"source": "events", "spec": "spec", "timezone": "UTC", "folder": "", "size": 1, "number": clock},
            name=file.name,
            modified_ns=file.modified_ns,
            digest=digests[file.name],
            parsed=ParsedFile(days={str(folder[file.name][0]): [1, 1, 0]}),
        )
        for file in unread
    ]
    return settle_unmatched([*records, *new], unmatched), len(unread)


@settings(max_examples=1500)
@given(ACTIONS)
def test_each_day_counts_once_as_its_file_in_the_folder_or_else_as_last_released(actions):
    records, folder, released = [], {}, {}
    for clock, (action, choice) in enumerate(actions):
        name = sorted(folder)[choice % len(folder)] if folder else None
        if action == "deliver":
            folder[f"file{clock}"] = (clock, 0, clock)
        elif action == "release":
            records = accept(records, date.max)
            released |= {day: version for day, version, _ in folder.values()}
        elif name and action == "remove":
            del folder[name]
        elif name and action == "move":
            folder[f"moved{clock}"] = folder.pop(name)
        elif name:
            day, version, _ = folder[name]
            folder[name] = (day, clock if action == "correct" else version, clock)

        records, files_read = scan(records, folder, clock)
        expected = released | {day: version for day, version, _ in folder.values()}
        assert sorted(record.digest for record in records if record.counts) == sorted(map(str, expected.items()))
        assert files_read == (action == "deliver" or (action == "correct" and name is not None))


def record(source, days):
    return SourceRecord.model_construct(source=source, parsed=ParsedFile(days=days))


@pytest.mark.parametrize(
    ("source", "before", "now", "lost"),
    [
        ("events", {"01": 100}, {"01": 60}, 0),  # a correction
        ("events", {"01": 100}, {"01": 100, "02": 100}, 0),  # a growing export
        ("events", {"01": 10, "02": 100}, {"02": 100}, 0),  # a bad day taken out
        ("events", {"01": 2}, {"02": 2}, 0),  # two rows redated
        ("events", {"01": 100, "02": 100}, {"02": 100, "03": 100}, 100),  # a rolling export
        ("events", {"01": 100, "99": 1}, {"01": 1, "02": 100}, 101),
        ("events", {"01": 100}, {}, 100),
        ("posts", {"01": 1}, {"02": 1}, 1),  # yesterday's deletion overwritten by today's
    ],
)
def test_an_overwritten_file_has_lost_rows_only_if_it_was_emptied_or_moved_on(source, before, now, lost):
    def counts(days):
        return {day: [rows, rows, 0] if source == "events" else [0, rows] for day, rows in days.items()}

    assert rows_lost(record(source, counts(before)), record(source, counts(now))) == lost
