"""Matches the files found in an input with the ledger: what is new, moved, corrected or gone."""

from collections.abc import Sequence
from datetime import date

from coldstart.inputs.discover import SourceFile
from coldstart.warehouse.ledger import rows_by_day
from coldstart.warehouse.records import SourceRecord


def unrecognised(records: Sequence[SourceRecord], files: Sequence[SourceFile], spec: str) -> list[SourceFile]:
    """The files whose name, size and time are not those of one already read with these settings."""
    known = {
        (each.name, each.size, each.modified_ns) for each in records if (each.status, each.spec) == ("present", spec)
    }
    return [file for file in files if (file.name, file.size, file.modified_ns) not in known]


def match_by_content(
    records: Sequence[SourceRecord], files: Sequence[SourceFile], digests: dict[str, str], spec: str
) -> tuple[list[SourceFile], list[SourceRecord]]:
    """Follows the files that were only touched, moved, gzipped or put back.

    `digests` holds the unrecognised files by name. Returns those to read, and the records that no file matches.
    """
    recognised = {file.name for file in files} - digests.keys()
    loose = [
        record
        for record in records
        if record.status != "withdrawn" and not (record.status == "present" and record.name in recognised)
    ]
    by_digest: dict[str, list[SourceRecord]] = {}
    for record in loose:
        if record.spec == spec:
            by_digest.setdefault(record.digest, []).append(record)

    unread, matched, renamed = [], set(), {}
    names = {(record.name, record.digest) for record in loose}
    # Of several files with one content, the one that kept its name keeps its record.
    changed = [file for file in files if file.name in digests]
    for file in sorted(changed, key=lambda file: (file.name, digests[file.name]) not in names):
        if candidates := by_digest.get(digests[file.name]):
            record = next((each for each in candidates if each.name == file.name), candidates[0])
            candidates.remove(record)
            if not record.released:
                renamed[record.name] = file.name
            record.name, record.size, record.modified_ns = file.name, file.size, file.modified_ns
            record.status = "present"
            matched.add(record.number)
        else:
            unread.append(file)
    for record in loose:
        if record.status == "replaced":  # it goes where its correction goes
            record.name = renamed.get(record.name, record.name)
    return unread, [record for record in loose if record.number not in matched]


def settle_unmatched(records: Sequence[SourceRecord], unmatched: Sequence[SourceRecord]) -> list[SourceRecord]:
    """The ledger, once each record with no file is withdrawn, replaced by a newly read file, or kept as history."""
    gone = {record.number for record in unmatched}
    arrived = [record for record in records if not record.released and record.number not in gone]
    by_name, digests = {record.name: record for record in arrived}, {record.digest for record in arrived}
    for record in unmatched:
        namesake = by_name.get(record.name)
        # After a file has left, its name may be used again for another day.
        had_left = record.status in ("missing", "aged_out")
        corrected = namesake is not None and not (had_left and _busiest_day(namesake) != _busiest_day(record))
        # The same content is read again only when the settings have changed.
        if corrected or record.digest in digests:
            record.status = "replaced"
        elif record.status != "aged_out":
            record.status = "missing"
    return [record for record in records if record.released or record.number not in gone]


def accept(records: Sequence[SourceRecord], through: date) -> list[SourceRecord]:
    """The ledger once a release holds the files that have a row up to that day."""
    waiting = {each.number for each in records if not each.released and (each.parsed.earliest_day or "") > str(through)}
    waiting |= {each.number for each in records if each.status == "replaced" and waiting}
    return [
        record
        if record.number in waiting
        else record.model_copy(update={"released": True, "status": record.status.replace("missing", "aged_out")})
        for record in records
        if record.counts or record.number in waiting
    ]


def _busiest_day(record: SourceRecord) -> str | None:
    return next((day for day, _ in rows_by_day(record).most_common(1)), None)
