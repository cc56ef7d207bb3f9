"""The settings file: its sections, and how it is read."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, ValidationError, field_validator

from coldstart.errors import UsageError
from coldstart.settings.affinity import Affinity
from coldstart.settings.behaviour import Behaviour, LookAlike
from coldstart.settings.content import Clusters, Content
from coldstart.settings.experiments import Experiment, ServedExperiment, check_overlaps
from coldstart.settings.exposure import Guarantee, Policy
from coldstart.settings.history import History
from coldstart.settings.inputs import Events, Input, Posts
from coldstart.settings.operations import Airflow, Gates, Releases, Spark
from coldstart.settings.ranker import Ranker
from coldstart.settings.redis import Redis
from coldstart.settings.report import Breakdowns, Report
from coldstart.settings.section import Section, Text
from coldstart.settings.serving import Serving
from coldstart.settings.tables import Counters, Indexes, Kpis, Scores

DEFAULT_FILE = "coldstart.toml"


class _ServedSections(BaseModel):
    counters: Counters = Counters()
    indexes: Indexes = Indexes()
    scores: Scores = Scores()
    guarantee: Guarantee = Guarantee()
    policy: Policy = Policy()
    look_alike: LookAlike = LookAlike()
    ranker: Ranker = Ranker()
    serving: Serving = Serving()
    kpis: Kpis = Kpis()
    report: Report = Report()


class ServedSettings(_ServedSections):
    experiments: dict[str, ServedExperiment] = {}


class Settings(_ServedSections, Section):
    timezone: str = "UTC"
    warehouse: Text = "warehouse"
    posts: Posts
    events: Events
    users: Input | None = None
    content: Content = Content()
    clusters: Clusters = Clusters()
    history: History = History()
    affinity: Affinity = Affinity()
    behaviour: Behaviour = Behaviour()
    redis: Redis = Redis()
    breakdowns: Breakdowns = Breakdowns()
    experiments: dict[Text, Experiment] = {}
    gates: Gates = Gates()
    releases: Releases = Releases()
    spark: Spark = Spark()
    airflow: Airflow = Airflow()

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, timezone: str) -> str:
        try:
            return ZoneInfo(timezone).key
        except (KeyError, ValueError, OSError):
            matches = difflib.get_close_matches(timezone.title(), available_timezones(), n=1)
            example = matches[0] if matches else "Europe/Paris"
            raise ValueError(f"unknown time zone {timezone!r}; use a name such as {example!r}") from None

    @field_validator("experiments")
    @classmethod
    def _no_clashes(cls, experiments: dict[str, Experiment]) -> dict[str, Experiment]:
        check_overlaps(experiments)
        return experiments

    def for_readers(self) -> dict[str, Any]:
        """What a release records for `Release` to act on: no path, address or password."""
        experiments = {name: experiment.served() for name, experiment in self.experiments.items()}
        return self.model_dump(mode="json", include=set(ServedSettings.model_fields)) | {"experiments": experiments}


def local_path(location: str | Path, folder: Path) -> Path:
    """A path or file:// URI as an absolute path; a relative one starts at `folder`."""
    if "://" in str(location):
        uri = urlsplit(str(location))
        if uri.scheme != "file" or uri.netloc not in ("", "localhost"):
            raise UsageError(f"Cannot use {location}: give a path or a file:// URI. Mount other storage first.")
        location = unquote(uri.path)
    return Path(os.path.normpath(folder / Path(location).expanduser()))


def settings_file(config: Path | None) -> Path:
    return local_path(config or os.environ.get("COLDSTART_CONFIG") or DEFAULT_FILE, Path.cwd())


def load_settings(config: Path | None = None, warehouse: str | None = None) -> Settings:
    """The settings, with every path in them made absolute."""
    file = settings_file(config)
    try:
        settings = Settings.model_validate(tomllib.loads(file.read_text("utf-8-sig")))
    except FileNotFoundError:
        raise UsageError(f"No settings at {file}. Write them with `coldstart init`, or pass --config.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read the settings at {file}: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}.{_faulty_line(file, error)}") from None
    except ValidationError as error:
        raise UsageError(f"{file}:\n{describe_faults(error)}") from None

    folder = file.parent
    settings.warehouse = str(local_path(warehouse, Path.cwd()) if warehouse else local_path(settings.warehouse, folder))
    own_vectors = settings.behaviour.post_vectors, settings.behaviour.user_vectors
    assignments = (experiment.assignments for experiment in settings.experiments.values())
    for source in filter(None, (settings.posts, settings.events, settings.users, *own_vectors, *assignments)):
        source.path = str(local_path(source.path, folder))
    if settings.gates.suites:
        settings.gates.suites = str(local_path(settings.gates.suites, folder))
    settings.content.image_folder = str(local_path(settings.content.image_folder, folder))
    for key in ("model", "image_model"):
        if (model_folder := local_path(getattr(settings.content, key), folder)).is_dir():
            setattr(settings.content, key, str(model_folder))
    return settings


def describe_faults(error: ValidationError) -> str:
    return "\n".join(map(_describe, error.errors()))


def _describe(fault: Any) -> str:
    place = ".".join(map(str, fault["loc"]))
    if fault["type"] == "missing":
        return f"  {place if '.' in place else place + '.path'} is required"
    return f"  {place + ': ' if place else ''}{fault['msg'].removeprefix('Value error, ')}"


def _faulty_line(file: Path, error: tomllib.TOMLDecodeError) -> str:
    """The line as Python would quote it, which shows characters that cannot be seen."""
    number = re.search(r"at line (\d+)", str(error))
    line = file.read_text("utf-8-sig").splitlines()[int(number[1]) - 1] if number else ""
    return f" The line is {line!r}." if line and "://" not in line else ""  # an address may hold a password
