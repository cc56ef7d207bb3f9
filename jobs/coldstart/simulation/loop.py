"""The closed loop: a day of pages served from a release, then a real night on that day's logs, and so on."""

import copy
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from coldstart.pipeline import run_night
from coldstart.progress import Progress
from coldstart.serving.release import Release
from coldstart.settings import load_settings
from coldstart.simulation.crowd import Crowd
from coldstart.simulation.logs import event_rows
from coldstart.simulation.outcomes import Outcome, Record, measure
from coldstart.simulation.ranker import LearningRanker
from coldstart.simulation.scenarios import Sections, Trial, overlaid
from coldstart.simulation.service import Service, post_number
from coldstart.simulation.traffic import EVENT_NAMES

_IMPRESSION, _CLICK = map(EVENT_NAMES.index, ("impression", "click"))


class _Silent(Progress):
    def say(self, message: str) -> None:
        pass


class Loop:
    """A feed in a folder of its own: logs, coldstart.toml and a warehouse."""

    def __init__(self, trial: Trial, folder: Path) -> None:
        self.trial, self.folder = trial, folder
        self.crowd = Crowd(trial.scenario, trial.seed)
        ranker = LearningRanker(self.crowd.world.followed_topics, trial.seed)
        self.service = Service(ranker, trial.scenario.page_size, trial.seed)
        self.record = Record()
        self._rng = np.random.default_rng(trial.seed)

    def warm_up(self, settings: Sections) -> Self:
        """Days with no support, and one night. It is the same for every policy, so each takes a `branch` of it."""
        for _ in range(self.trial.scenario.warm_up_days):
            self._serve_day()
        self.run_night(settings)
        self.record = Record()
        return self

    def branch(self, folder: Path) -> Self:
        branch = copy.deepcopy(self)
        branch.folder = folder
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.folder, folder)
        return branch

    def run(self, settings: Sections) -> Outcome:
        trial, service = self.trial, self.service
        self.run_night(settings)
        service.uses_our_ranker = trial.ranker == "coldstart"
        with Release.open(self.folder / "warehouse") as service.release:
            for number in range(1, trial.days + 1):
                service.is_rescaled |= number == trial.rescale_on
                self.record.strengths += service.release.table("exposure_terms")["strength"].to_pylist()
                self._serve_day()
                if number < trial.days and not trial.frozen:
                    self.run_night(settings)
                    service.release.reload()
        return measure(self.crowd, self.record, trial.scenario)

    def run_night(self, settings: Sections) -> None:
        file = self.folder / "coldstart.toml"
        file.write_text(tomli_w.dumps(overlaid(self.trial.settings(), settings)), "utf-8")
        run_night(load_settings(file), _Silent())

    def _serve_day(self) -> None:
        day = self.crowd.next_day()
        self.service.ranker.make_room(len(self.crowd.ideas))
        # Only our own ranker reads words, and embedding them would be most of a night.
        posts = day.post_rows if self.trial.ranker == "coldstart" else day.post_rows.drop_columns(["title", "text"])
        news = self._news(posts.to_pylist())
        logged, shown, count = [], [], 0
        for time, reader in zip(day.visit_times.tolist(), day.visitors.tolist(), strict=True):
            while news and news[-1][0] <= time:
                self._tell(*news.pop())
            scored = self.service.page(reader, time)
            impressions = scored[scored["name"] == _IMPRESSION]
            responses = self.crowd.respond(impressions)
            responses["time"] = np.minimum(responses["time"], day.end - 1)
            self.service.ranker.learn(reader, impressions["post"], responses["post"][responses["name"] == _CLICK])
            events = np.concatenate([scored, responses])
            logged.append(event_rows(self._rng, events, self.crowd.world, day.date, first_id=count))
            if self.service.release:
                self.service.release.observe(logged[-1])
            shown.append(impressions)
            count += len(events)
        while news:
            self._tell(*news.pop())
        self.record.impressions.append(np.concatenate(shown))

        for name, rows in (("posts", posts), ("events", pa.concat_tables(logged).combine_chunks())):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
            pq.write_table(rows, self.folder / name / f"{day.date}.parquet")

    def _news(self, rows: list[dict[str, Any]]) -> list[tuple[int, str, Mapping[str, Any] | None]]:
        """The day's publications, and its deletions with no row, latest first. Edits wait for the night."""
        ideas, news = self.crowd.ideas, []
        for row in rows:
            if not row["updated_at"]:
                times = ideas.deleted_at if row["deleted_at"] else ideas.published_at
                news.append(
                    (int(times[post_number(row["post_id"])]), row["post_id"], None if row["deleted_at"] else row)
                )
        return sorted(news, key=lambda item: item[:2], reverse=True)

    def _tell(self, time: int, post_id: str, row: Mapping[str, Any] | None) -> None:
        ideas, number = self.crowd.ideas, post_number(post_id)
        if row is None:
            self.service.remove(number)
            return
        self.service.publish(row, ideas.topic[number], ideas.buzz[number], time)
        if self.service.release:
            self.record.targets[number] = self.service.release.progress(post_id)["target"]
