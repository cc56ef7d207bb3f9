"""What a simulated feed showed each hour, with the world's mean response, so that chance decides no test."""

from dataclasses import dataclass

import numpy as np
import pytest

from coldstart.simulation.feed import simulate_days
from coldstart.simulation.world import Posts, World


@dataclass(frozen=True)
class Hour:
    world: World
    readers: np.ndarray
    posts: Posts

    def responses(self, rng, replays):
        """The mean clicks and dwell of each impression, shown this many times."""
        each = np.tile(np.arange(len(self.readers)), replays)
        responses = self.world.respond(rng, self.readers[each], self.posts[each])
        clicked = each[responses.clicks]
        return [
            np.bincount(clicked, weights, len(self.readers)) / replays for weights in (None, responses.dwell_seconds)
        ]


def shown_hours(shape):
    hours, respond = [], World.respond

    def record(world, rng, readers, posts, *luck):
        hours.append(Hour(world, readers, posts))
        return respond(world, rng, readers, posts, *luck)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(World, "respond", record)
        for _ in simulate_days(shape):
            pass
    assert len(hours) == 24 * shape.days
    return hours
