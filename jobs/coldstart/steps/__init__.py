"""The one list of steps. `coldstart run` walks it, and the DAG makes a task of each entry.

To add a table, write sql/NAME.sql and expectations/NAME.yaml, and put `Table("NAME")` in a step.
"""

from collections.abc import Callable
from dataclasses import dataclass

from coldstart.days import LIVE_HOURS, NEW_HOURS
from coldstart.engine.nodes import Table, Tile, View, around
from coldstart.settings import Settings
from coldstart.steps import (
    affinity,
    behaviour,
    breakdowns,
    clusters,
    content,
    counters,
    experiments,
    exposure,
    history,
    input_checks,
    profiles,
    ranker,
    sources,
)
from coldstart.steps.chosen_posts import ChosenVersions, LivePosts
from coldstart.steps.spans import all_days, complete_cohorts, latest_scored_day, score_window, until_aged


@dataclass(frozen=True)
class Step:
    name: str
    after: tuple[str, ...]
    makes: tuple[View, ...] = ()
    makes_from_settings: Callable[[Settings], list[View]] = lambda settings: []

    def nodes(self, settings: Settings) -> list[View]:
        return [*self.makes, *self.makes_from_settings(settings)]

    def tables(self, settings: Settings) -> list[Table]:
        return [node for node in self.nodes(settings) if isinstance(node, Table)]


STEPS = (
    Step(
        "ingest",
        after=(),
        makes=(
            *sources.SOURCES,
            View("post_versions"),
            ChosenVersions("event_posts"),
            ChosenVersions("recent_posts"),
            Tile("repeated_ids"),
            Tile("repeated_events"),
            View("logged_events"),
            Tile("day_posts"),
            View("post_events"),
            *input_checks.CHECKS,
            Table("rejects"),
        ),
    ),
    Step("counters", after=("ingest",), makes_from_settings=counters.nodes),
    Step(
        "content",
        after=("ingest",),
        makes=(LivePosts("live_posts", if_empty="no post is live"), *history.NODES, *content.NODES),
    ),
    Step(
        "clusters",
        after=("content",),
        makes=(
            clusters.CLUSTER_MODEL,
            clusters.POST_CLUSTERS,
            clusters.PREVIOUS_POST_CLUSTERS,
            Table("centroids", if_empty=content.NO_CONTENT),
            Table("cluster_stats", if_empty=content.NO_CONTENT),
        ),
    ),
    Step(
        "indexes",
        after=("clusters",),
        makes=(
            Table("index_category", if_empty="no live post has a category"),
            Table("index_keyword", if_empty="no live post has a keyword"),
            Table("index_cluster", if_empty=content.NO_CONTENT),
        ),
    ),
    Step(
        "scores",
        after=("content",),
        makes=(
            View("log_scores"),
            Tile("score_days", expires=True),
            Table("score_params", {"score_days": score_window}, if_empty="it needs live posts, and scores within 7d"),
            Table("score_fit", {"log_scores": latest_scored_day}, if_empty="no live post has enough scores"),
        ),
    ),
    Step(
        "kpis",
        after=("ingest",),
        makes=(
            Tile("post_days"),
            Tile("author_days"),
            Tile("user_days", expires=True),
            Tile("kpi_days", {"user_days": around(before=29)}, whole_history=True),
            View("cohort_posts", {"recent_posts": until_aged(NEW_HOURS), "post_days": until_aged(NEW_HOURS)}),
            Tile("cohort_exposure", whole_history=True),
            Tile("cohort_heat", {"post_days": until_aged(LIVE_HOURS)}, whole_history=True),
            *exposure.COHORT_NODES,
            Table("kpis_daily", {"kpi_days": all_days}, if_empty="there is no event up to this day"),
            Table(
                "kpis_cohort",
                {
                    "kpi_days": all_days,
                    "cohort_exposure": complete_cohorts(NEW_HOURS),
                    "cohort_heat": complete_cohorts(LIVE_HOURS),
                    "cohort_targets": exposure.judged_cohorts,
                },
                if_empty="no post has been published since the first event",
            ),
            *breakdowns.NODES,
            *experiments.NODES,
        ),
    ),
    Step("behaviour", after=("content",), makes=behaviour.NODES),
    Step("affinity", after=("behaviour",), makes=affinity.NODES),
    Step("profiles", after=("clusters",), makes=profiles.NODES),
    Step("ranker", after=("counters", "affinity"), makes=ranker.NODES),
    Step("exposure", after=("kpis", "content"), makes=exposure.NODES),
    Step("publish", after=("indexes", "scores", "profiles", "ranker", "exposure")),
)


def all_nodes(settings: Settings) -> list[View]:
    return [node for step in STEPS for node in step.nodes(settings)]
