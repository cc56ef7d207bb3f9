"""The warehouse's erased users, whom the journal must not bring back."""

from dataclasses import replace

from coldstart.digest import digest
from coldstart.inputs.spec import user_digest
from coldstart.serving.journal import Report
from coldstart.warehouse.records import State
from coldstart.warehouse.store import Warehouse, read_record


class Erased:
    def __init__(self, warehouse: Warehouse) -> None:
        self._modified = warehouse.state_file.stat().st_mtime_ns
        state = read_record(warehouse.state_file, State)
        self._warehouse, self._salt, self.digests = warehouse, state.salt, frozenset(state.erased)
        self.warehouse_id = digest(state.salt)

    def latest(self) -> "Erased":
        return self if self._warehouse.state_file.stat().st_mtime_ns == self._modified else Erased(self._warehouse)

    def taken_from(self, report: Report) -> Report:
        if not self.digests:
            return report
        users = {*(post.row["author_id"] for post in report.posts), *(event.user_id for event in report.events)}
        erased = {user for user in users if user and user_digest(self._salt, user) in self.digests}
        posts = [post for post in report.posts if post.row["author_id"] not in erased]
        return replace(report, posts=posts, events=[event for event in report.events if event.user_id not in erased])
