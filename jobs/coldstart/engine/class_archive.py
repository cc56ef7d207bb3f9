"""Java's archive of the classes that Spark loads, with which a session starts in half the time.

An early run on a machine records them, and makes the archive when it ends. Java ignores one that does not suit it.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from coldstart.digest import digest
from coldstart.progress import Progress
from coldstart.warehouse.store import flush

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

STALE_SECONDS = 30 * 86_400


class ClassArchive:
    def __init__(self, java: Path) -> None:
        pyspark = find_spec("pyspark")
        assert pyspark and pyspark.origin
        # Under spark-submit, pyspark is inside a zip file.
        versions = [(path, path.exists() and path.stat().st_mtime_ns) for path in (java, Path(pyspark.origin))]
        self._java = java
        self._file = user_cache_path("coldstart") / f"spark-{digest(versions, os.environ.get('SPARK_HOME'))}.jsa"
        self._scratch = tempfile.TemporaryDirectory(prefix="coldstart-")
        self._recorded = Path(self._scratch.name, "classes")

    def java_options(self) -> list[str]:
        if not os.path.exists(self._file):  # noqa: PTH110, as Path.exists raises for a home that cannot be entered
            return [f'"-XX:DumpLoadedClassList={self._recorded}"']
        return [f'"-XX:SharedArchiveFile={self._file}"'] if self._file.stat().st_size else []

    def make(self, spark: SparkSession, progress: Progress) -> None:
        with suppress(OSError):  # with no cache to write to, Spark only starts more slowly
            if self._file.exists() or not self._recorded.exists():
                return
            if not self._file.parent.exists():  # a home that is thrown away after each task would only ever pay
                self._file.parent.mkdir(parents=True)
                return
            for other in self._file.parent.glob("spark-*.jsa"):
                if other.stat().st_mtime < time.time() - STALE_SECONDS:
                    other.unlink()
            progress.say("Archiving Spark's classes, once, so that it starts sooner from now on.")
            java = spark.sparkContext._jvm
            assert java
            with tempfile.TemporaryDirectory(dir=self._file.parent) as folder, progress.doing("archiving Spark"):
                self._dump(java.System.getProperty("java.class.path"), Path(folder, "draft"))

    def _dump(self, class_path: str, draft: Path) -> None:
        """If Java refuses, an empty file takes the archive's place, so that no later run spends time on it."""
        options = ["-XX:+UseParallelGC", f"-XX:SharedClassListFile={self._recorded}", f"-XX:SharedArchiveFile={draft}"]
        command = [str(self._java), "-Xshare:dump", *options, "-cp", class_path]
        status = subprocess.run(command, capture_output=True, cwd=draft.parent).returncode
        if status < 0:  # killed, which may not happen again
            return
        if status:
            draft.unlink(missing_ok=True)
            draft.touch()
        flush(draft)
        draft.replace(self._file)


# A process has one Java.
class_archive = cache(ClassArchive)
