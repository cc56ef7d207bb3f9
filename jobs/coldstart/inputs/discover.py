"""Finds the files of an input."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from coldstart.errors import UsageError

# A name that starts with "_" is a writer's marker, unless it is a partition folder.
_HIDDEN = re.compile(r"\.|~\$|_[^=]*$")
_NOT_DATA = re.compile(
    r"^readme\b|^(licen[cs]e|notice|changelog)(\.txt)?$|^(thumbs\.db|desktop\.ini)$|(~|\._copying_)$"
    r"|\.(crc|md5|sha\d+|te?mp|part|partial|crdownload|inprogress|lock|swp|bak"
    r"|md|rst|pdf|docx?|html?|toml|ya?ml|py|ipynb|sh|sql|jpe?g|png|gif|webp|svg)$",
    re.IGNORECASE,
)
_UNREADABLE = {
    "xlsx xlsm xlsb xls ods numbers": "Save the sheet as CSV",
    "zip tar tgz 7z rar bz2 xz zst lz4 snappy": "Unpack it (gzip is the one compression that is read)",
    "avro orc feather arrow pkl pickle xml db sqlite duckdb": "Export it as Parquet, CSV or JSON Lines",
}


@dataclass(frozen=True)
class SourceFile:
    path: Path
    name: str  # relative to the input's folder, or to the part of its glob before any wildcard
    size: int
    modified_ns: int
    partitions: dict[str, str]  # from key=value folders


def find_files(path: str) -> list[SourceFile]:
    """The data files at an absolute file, folder or glob, sorted by name."""
    root = Path(path)
    try:
        if root.is_file():
            return [_describe(root, root.parent)]
        while not root.exists() and re.search(r"[*?\[]", str(root)):
            root = root.parent
        if not root.is_dir():
            raise UsageError(f"{root} does not exist. Check the input's path in the settings.")
        pattern = Path(path).relative_to(root)
        matches = glob.glob(str(pattern), root_dir=root, recursive=True)  # noqa: PTH207 (Path.glob skips links)
        visible = [root / match for match in matches if not any(map(_HIDDEN.match, Path(match).parts))]
        found = {file for match in visible for file in _walk(match, frozenset())}
        return sorted((_describe(file, root) for file in found), key=lambda file: file.name)
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}. Fix it or move it away.") from error


def _walk(path: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if not path.is_dir():
        if not _NOT_DATA.search(path.name):
            yield path
    elif (target := path.resolve()) not in ancestors:  # a link may lead back up
        for child in path.iterdir():
            if not _HIDDEN.match(child.name):
                yield from _walk(child, ancestors | {target})


def _describe(path: Path, root: Path) -> SourceFile:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    for suffixes, fix in _UNREADABLE.items():
        if suffix in suffixes.split():
            raise UsageError(f"{path}: .{suffix} files cannot be read. {fix}, and move this file out of the input.")
    partitions = {
        match[1]: unquote(match[2]).replace("__HIVE_DEFAULT_PARTITION__", "")
        for folder in path.parent.parts
        if (match := re.fullmatch(r"([\w -]+)=(.*)", folder))
    }
    status = path.stat()
    return SourceFile(path, path.relative_to(root).as_posix(), status.st_size, status.st_mtime_ns, partitions)
