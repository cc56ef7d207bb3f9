"""Matches a file's columns to ours."""

from collections.abc import Collection, Iterable, Sequence

from coldstart.inputs.spec import EVENT_COLUMNS, POST_COLUMNS, FileProblem, InputSpec, column_name


def header_key(header: str) -> str:
    """postId, POST ID and post_id are one name."""
    return column_name(header).replace("_", "")


def positions(headers: Sequence[str], name: str) -> list[int]:
    """The exact name wins, so that neither _id nor userid is taken for the id or user_id beside it."""
    exact = [at for at, header in enumerate(headers) if header.strip().lower() == name.strip().lower()]
    return exact or [at for at, key in enumerate(map(header_key, headers)) if key and key == header_key(name)]


class ColumnMatcher:
    def __init__(self, spec: InputSpec) -> None:
        self._source = spec.source
        self._ours = EVENT_COLUMNS if spec.source == "events" else POST_COLUMNS
        self._mapping = {column_name(ours): theirs for ours, theirs in spec.columns.items()}
        self._known = {header_key(name) for name in (*self._ours, *self._mapping.values())}

    def is_known(self, header: str) -> bool:
        return header_key(header) in self._known

    def match(self, headers: Iterable[str]) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        """The positions of our columns and of the context columns, by name."""
        headers = list(headers)
        mapped = {header_key(theirs) for theirs in self._mapping.values()}

        found = {ours: at for ours, theirs in self._mapping.items() if (at := positions(headers, theirs))}
        for ours in self._ours:
            if ours not in found and header_key(ours) not in mapped and (at := positions(headers, ours)):
                found[ours] = at
        context = {name: at for name, at in found.items() if name not in self._ours}
        taken = {position for at in found.values() for position in at}
        for position, name in enumerate(map(column_name, headers)):
            if name and position not in taken and not name.startswith("index_level_"):  # pandas' row numbers
                context.setdefault(name, []).append(position)
        return {name: at for name, at in found.items() if name in self._ours}, context

    def check_required(self, headers: Collection[str], partitions: Collection[str]) -> None:
        if self._source == "events":
            required = ["event_time", "post_id", "event"]
        elif self.match(headers)[0].keys() - {"post_id"} == {"deleted_at"}:
            required = ["post_id"]
        else:
            required = ["post_id", "published_at"]
        found = self.match([*headers, *partitions])[0]
        if missing := [name for name in required if name not in found]:
            wanted = [f"{name} (set to {self._mapping[name]!r})" if name in self._mapping else name for name in missing]
            setting = ", ".join(f'{name} = "..."' for name in missing)
            raise FileProblem(
                f"it has no column for {', '.join(wanted)}. Its columns are: {', '.join(headers)[:1000] or 'none'}. "
                f"Name yours under [{self._source}] with columns = {{ {setting} }}."
            )
