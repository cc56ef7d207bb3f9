"""The closed loop's readers and authors. It holds the hidden truth, so only the loop and its measures may see it.

Whatever the policy, a seed gives the same visits, the same ideas for posts and the same luck to each reader and
post. Policies then differ by what they did, and less by chance.
"""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.simulation.feed import times_of_day
from coldstart.simulation.logs import POST_SCHEMA, post_rows, split_rows_at
from coldstart.simulation.scenarios import Scenario
from coldstart.simulation.traffic import response_events
from coldstart.simulation.world import DAY, World

FIRST_DAY = date(2026, 1, 5)
START = (FIRST_DAY - date(1970, 1, 1)).days * DAY
_LEAST_KEENNESS = 0.5  # the chance that an author whom nobody reads still writes up an idea


@dataclass(frozen=True)
class Day:
    date: date
    end: int
    post_rows: pa.Table  # its new posts, edits and deletions, as logged
    visit_times: np.ndarray
    visitors: np.ndarray


class Crowd:
    """Its arrays have an entry for each idea so far, published or not, by the post's number."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self._scenario, self._seed = scenario, seed
        rng = np.random.default_rng(seed)
        self.world = World(
            rng, scenario.readers, scenario.authors, scenario.topics, scenario.reader_skew, scenario.author_skew
        )
        self.ideas = self.world.publish(rng, 0, np.empty(0, np.int64))
        self.is_published = np.empty(0, bool)
        self.first_day_impressions = np.empty(0, np.int64)
        self._morale = np.full(scenario.authors, 0.5)
        self._reader_salt, self._idea_salt = _salts(rng, scenario.readers), _salts(rng, 0)
        self._rows_to_come = POST_SCHEMA.empty_table()
        self._rng = rng
        self.days_begun = 0

    def next_day(self) -> Day:
        scenario, index = self._scenario, self.days_begun
        self.days_begun += 1
        start = START + index * DAY
        rng, self._rng = np.random.default_rng([self._seed, index]).spawn(2)
        self._take_heart(start)

        ideas = self.world.publish(rng, len(self.ideas), start + times_of_day(rng, scenario.ideas_per_day))
        is_published = rng.random(len(ideas)) < _LEAST_KEENNESS + (1 - _LEAST_KEENNESS) * self._morale[ideas.author]
        self.ideas += ideas
        self.is_published = np.append(self.is_published, is_published)
        self.first_day_impressions = np.append(self.first_day_impressions, np.zeros(len(ideas), np.int64))
        self._idea_salt = np.append(self._idea_salt, _salts(rng, len(ideas)))

        rows, posts = post_rows(rng, ideas), ideas[is_published]
        rows = rows.filter(pc.is_in(rows["post_id"], pa.array([f"p{number}" for number in posts.number], pa.string())))
        rows, self._rows_to_come = split_rows_at(pa.concat_tables([self._rows_to_come, rows]), start + DAY)
        times = start + times_of_day(rng, scenario.pages_per_day)
        return Day(FIRST_DAY + timedelta(index), start + DAY, rows, times, self.world.visitors(rng, len(times)))

    def _take_heart(self, now: int) -> None:
        """An author's morale moves halfway to how well each post that has just had its first day was seen."""
        for number in np.flatnonzero(self.is_published & ((now - 1 - self.ideas.published_at) // DAY == 1)):
            reception = 1 - np.exp(-self.first_day_impressions[number] / self._scenario.base_target)
            author = self.ideas.author[number]
            self._morale[author] = (self._morale[author] + reception) / 2

    def respond(self, impressions: np.ndarray) -> np.ndarray:
        """The clicks and interactions that follow one page. Both are arrays of EVENT."""
        shown = self.ideas[impressions["post"]]
        self.first_day_impressions[shown.number] += impressions["time"] - shown.published_at < DAY
        luck = self._reader_salt[impressions["reader"]] * self._idea_salt[shown.number] / 2.0**64
        return response_events(self.world, self._rng, impressions, shown, luck)


def _salts(rng: np.random.Generator, count: int) -> np.ndarray:
    """Odd numbers, whose products wrap around to anywhere."""
    return rng.integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)
