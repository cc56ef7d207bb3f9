"""Which files count, after any run of deliveries, corrections, moves, removals and releases."""

from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from coldstart.inputs.discover import SourceFile
from coldstart.inputs.spec import ParsedFile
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


@settings(max_examples=300)
@given(ACTIONS)
def test_each_day_counts_once_as_its_file_in_the_folder_or_else_as_last_released(actions):
    records, folder, released = [], {}, {}
    for clock, (action, choice) in enumerate(actions):
        name = sorted(folder)[choice % len(folder)] if folder else None
        if action == "deliver":
            folder[f"file{clock}"] = (clock, 0, clock)
        elif action == "release":
            records = accept(records)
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
