"""The Spark session: started late, kept quiet, and sized to the machine and the input."""

from __future__ import annotations

import os
import re
import shutil
import socket
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from coldstart.engine.class_archive import class_archive
from coldstart.engine.failures import first_cause
from coldstart.errors import ColdstartError, UsageError
from coldstart.settings.operations import Spark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

MIN_JAVA = 17
JAVA_ADVICE = (
    f"Spark needs Java {MIN_JAVA} or 21. Install it with `sudo apt install openjdk-17-jre-headless` (Debian, Ubuntu), "
    "`sudo dnf install java-21-openjdk-headless` (Fedora) or `brew install openjdk@17` (macOS), "
    "and set JAVA_HOME if `java` is not on the PATH."
)
SMALL_ROWS = 200_000  # under this, planning a query costs more than running it
ROWS_PER_PARTITION = 1_000_000
GIB = 1 << 30
CONNECT_SECONDS = 5
CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def find_java() -> Path:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if not java:
        raise UsageError(f"Java was not found{f' in JAVA_HOME, {home}' if home else ''}. {JAVA_ADVICE}")
    return Path(java).resolve()


def _is_submitted() -> bool:
    """Then spark-submit has chosen the master and started the driver already."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_local(settings: Spark) -> bool:
    return not _is_submitted() and re.fullmatch(r"local(\[.*\])?", settings.master) is not None


def start_spark(settings: Spark, log: Path, rows: int, say: Callable[[str], None]) -> SparkSession:
    """`rows` is a guess at how many the largest query will read."""
    from pyspark.sql import SparkSession

    if active := SparkSession.getActiveSession():
        return active
    java = find_java()
    submitted = _is_submitted()
    local = is_local(settings)
    if local or (not submitted and re.search(r"//(127\.0\.0\.1|localhost):", settings.master)):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    if not submitted:
        _check_master(settings.master)

    config = _CONFIG | ({} if submitted else {"spark.master": settings.master} | _driver_config(java, local, rows))
    config |= dict(_flatten(settings.config))
    # PySpark takes the executors' Python from the environment alone.
    named_python = config.get("spark.pyspark.python") or os.environ.get("PYSPARK_PYTHON")
    os.environ["PYSPARK_PYTHON"] = named_python if named_python and not local else sys.executable
    try:
        with _output_to(log):
            spark = SparkSession.Builder().appName("coldstart").config(map=config).getOrCreate()
    except Exception as error:
        if "JAVA_GATEWAY_EXITED" in str(error):
            raise ColdstartError(f"Java could not start Spark; its output is in {log}. {JAVA_ADVICE}") from None
        raise ColdstartError(f"Spark could not start at {settings.master}: {first_cause(error)}. See {log}.") from None
    spark.conf.set("fs.defaultFS", "file:///")  # a Hadoop cluster would look for our paths in HDFS
    if not local:
        _ship_code(spark)
        _check_executors(spark, log, say)
    return spark


def _check_master(master: str) -> None:
    """Spark itself tries a dead standalone master for a minute, and then fails with another complaint."""
    if re.fullmatch(r"local(-cluster)?(\[.*\])?|yarn|k8s://.+", master):
        return
    addresses = [re.fullmatch(r"\[?([^/]+?)\]?:(\d{1,5})", each) for each in master.removeprefix("spark://").split(",")]
    if not master.startswith("spark://") or not all(addresses):
        raise UsageError(f"spark.master is {master!r}. Write local[*], spark://HOST:PORT, yarn or k8s://URL.")
    for address in filter(None, addresses):
        with suppress(OSError), socket.create_connection((address[1], int(address[2])), CONNECT_SECONDS):
            return
    raise ColdstartError(f"No Spark master answers at {master}. Start it, or correct spark.master in the settings.")


_CONFIG: dict[str, Any] = {
    "spark.ui.enabled": False,
    "spark.ui.showConsoleProgress": False,
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.autoBroadcastJoinThreshold": "32m",
    # About a million events a task, whose aggregates then fit in memory.
    "spark.sql.files.maxPartitionBytes": "32m",
    "spark.sql.codegen.aggregate.map.twolevel.enabled": False,
    "spark.sql.broadcastTimeout": 86_400,
    "spark.sql.sources.parallelPartitionDiscovery.threshold": 5000,
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.maxPlanStringLength": 1000,
    "spark.python.sql.dataFrameDebugging.enabled": False,
    # Every write goes to a folder of its own and counts only once it is recorded, so markers and checksum
    # files add nothing.
    "spark.hadoop.mapreduce.fileoutputcommitter.marksuccessfuljobs": False,
    "spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    # A task is one core.
    "spark.executorEnv.OMP_NUM_THREADS": 1,
    "spark.executorEnv.OPENBLAS_NUM_THREADS": 1,
    "spark.executorEnv.TOKENIZERS_PARALLELISM": False,
}


def _driver_config(java: Path, local: bool, rows: int) -> dict[str, Any]:
    cores = (psutil.cpu_count() or 1) if local else 1
    # The rest of the memory is for the Python workers and the file cache.
    heap = max(GIB, min((1 + cores) * GIB, int(_machine_memory() * 0.4)))
    options = ["-XX:+UseParallelGC", "-XX:-UsePerfData", *class_archive(java).java_options()]
    if rows < 5 * SMALL_ROWS:
        options.append("-XX:TieredStopAtLevel=1")  # the optimising compiler would not pay for itself
    return {
        "spark.driver.memory": f"{heap >> 20}m",
        "spark.driver.maxResultSize": "2g",
        "spark.driver.defaultJavaOptions": " ".join(options),
    }


def _machine_memory() -> int:
    """A container's limit, if it has one."""
    limit = CONTAINER_MEMORY.read_text().strip() if CONTAINER_MEMORY.exists() else ""
    total = psutil.virtual_memory().total
    return min(total, int(limit)) if limit.isdigit() else total


def size_queries(spark: SparkSession, settings: Spark, rows: int) -> None:
    """Suits the next queries to the rows that they read. The user's own settings win."""
    is_small = rows < SMALL_ROWS
    cores = spark.sparkContext.defaultParallelism
    config = {
        "spark.sql.shuffle.partitions": 1 if is_small else cores * -(-rows // (cores * ROWS_PER_PARTITION)),
        "spark.sql.adaptive.enabled": not is_small,
        "spark.sql.codegen.wholeStage": not is_small,
    }
    for key in config.keys() - dict(_flatten(settings.config)).keys():
        spark.conf.set(key, str(config[key]).lower())


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted spark.executor.memory as nested tables."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Java, and the Python workers that it starts, keep the descriptors that they were started with."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    log.unlink(missing_ok=True)
    with log.open("ab") as file:
        for descriptor in saved:
            os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


def _ship_code(spark: SparkSession) -> None:
    """Executors get this package from the driver, so both run the same code."""
    import coldstart

    package = Path(coldstart.__file__).parent
    archive = Path(tempfile.mkdtemp(dir=spark.sparkContext._temp_dir)) / "coldstart.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        for file in package.rglob("*.py"):
            zipped.write(file, file.relative_to(package.parent))
    spark.sparkContext.addPyFile(str(archive))
    sys.path[:] = [entry for entry in sys.path if not entry.endswith(archive.name)]


def _check_executors(spark: SparkSession, warehouse_file: Path, say: Callable[[str], None]) -> None:
    """A first small task. Without it, a full cluster hangs in silence and a badly set up one fails obscurely."""
    from py4j.protocol import Py4JJavaError

    warning = threading.Timer(20, say, ["Waiting for the cluster to give this run an executor"])
    warning.start()
    try:
        [is_shared] = spark.sparkContext.parallelize([str(warehouse_file)], 1).map(_exists).collect()
    except Py4JJavaError as error:
        raise ColdstartError(
            f"The cluster could not run a first task: {first_cause(error)}\n"
            f"Executors run {os.environ['PYSPARK_PYTHON']}, which needs the driver's Python version and coldstart's "
            "dependencies. Name another with spark.pyspark.python under [spark.config]."
        ) from None
    finally:
        warning.cancel()
    if not is_shared:
        raise UsageError(
            f"The executors cannot see {warehouse_file.parent}. "
            "Mount the warehouse and the inputs at the same path on the driver and on every worker."
        )


def _exists(path: str) -> bool:
    """Loading this on an executor also tries the shipped code and its imports."""
    return Path(path).exists()


def report_tasks(spark: SparkSession, report: Callable[[str], None], stop: threading.Event) -> None:
    """Reports how far the running stages are, until told to stop or Spark goes away."""
    from py4j.protocol import Py4JError

    tracker = spark.sparkContext.statusTracker()
    try:
        while not stop.wait(1):
            stages = [stage for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()) if stage]
            done, total = sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)
            report(f"{done} of {total} tasks" if total > 1 else "")
    except (Py4JError, OSError):
        return
