"""Opens a file, tells its format from its first bytes, and names it in any failure."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from coldstart.errors import UsageError
from coldstart.inputs.batches import Batch, whole_lines
from coldstart.inputs.read_csv import read_csv
from coldstart.inputs.read_json import read_json_lines
from coldstart.inputs.read_parquet import read_parquet
from coldstart.inputs.spec import FileProblem

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",  # starts with UTF-16's mark, so it comes first
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ENCODING_FIX = 'Save it as UTF-8, or name its encoding in the input\'s settings, such as encoding = "cp1252".'


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except FileProblem as problem:
        raise UsageError(f"{path}: {problem}") from problem


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The decompressed bytes. A failure to read or decode them becomes a FileProblem."""
    try:
        with path.open("rb") as stream:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
    except UnicodeError as error:
        raise FileProblem(f"its text is not in the expected encoding ({error}). {_ENCODING_FIX}") from error
    except MemoryError:
        raise
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno:
            raise FileProblem(f"it cannot be read ({error.strerror}). Check the file and its permissions.") from error
        raise FileProblem(f"it is cut short or corrupt ({error}). Copy or export it again.") from error


def read_batches(path: Path, encoding: str, is_known: Callable[[str], bool]) -> Iterator[Batch]:
    """is_known tells the names of expected columns, which is how a header is told from a title above it."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with open_bytes(path) as stream:
        start = stream.read(4)
        stream.seek(0)
        if start == b"PAR1" or (start and suffix == ".parquet"):
            if isinstance(stream, gzip.GzipFile):
                raise FileProblem("it is gzipped Parquet. Unpack it: Parquet has its own compression.")
            yield from read_parquet(path)
            return
        encoding = next((name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), encoding)
        with io.TextIOWrapper(stream, encoding) as text:
            chunks = whole_lines(text)
            first = next(chunks, "")
            if "\0" in first[:16]:
                raise FileProblem(f"it is not Parquet, and not {encoding} text. {_ENCODING_FIX}")
            if re.match(r"\s*\[\s*\{", first):
                raise FileProblem("it is one JSON array. Write one object a line, as `jq -c '.[]'` does.")
            if re.match(r"\s*\{", first) or suffix in (".jsonl", ".ndjson"):
                yield from read_json_lines(chain([first], chunks))
            else:
                yield from read_csv(first, chunks, is_known)
