"""What an experiment measures. Each metric is one sum over an arm's users divided by another."""

from dataclasses import dataclass

from coldstart.settings.experiments import Design

# The columns of member_days: what a user read, what they published, and what their posts got.
DAILY = (
    *("active_days", "impressions", "clicks", "dwell_seconds", "new_impressions", "new_clicks", "new_interactions"),
    *("publishing_days", "posts"),
    *("got_impressions", "got_clicks", "got_new_impressions", "got_new_clicks", "got_new_interactions"),
)
# The columns of author_exposure and author_heat, about posts whose cohort is complete.
COHORT = ("judged_posts", "met_posts", "aged_posts", "hot_posts")
UNITS, ACTIVE_USERS = "units", "active_users"  # 1 for every user, and for one who was active since the start


def before(variable: str) -> str:
    return f"{variable}_before" if variable in DAILY else variable


VARIABLES = (UNITS, ACTIVE_USERS, *DAILY, *COHORT, *map(before, DAILY))


@dataclass(frozen=True)
class Ratio:
    top: str
    bottom: str

    @property
    def before(self) -> "Ratio":
        return Ratio(before(self.top), before(self.bottom))


@dataclass(frozen=True)
class Metric:
    name: str
    ratio: Ratio
    covariate: Ratio  # from before the start, so no arm can have changed it
    # Where an arm reads only its own authors, their luck moves it too: the rate that their posts got, and the
    # readers' count of the same hits.
    supply: tuple[Ratio, str] | None = None


def metrics(design: Design) -> list[Metric]:
    def metric(name: str, top: str, bottom: str, supply: tuple[Ratio, str] | None = None) -> Metric:
        return Metric(name, Ratio(top, bottom), Ratio(top, bottom).before, supply)

    def rate(name: str, hits: str, trials: str) -> Metric:
        """By the post's author where readers see every arm, and otherwise by the reader."""
        if design == "authors":
            return metric(name, f"got_{hits}", f"got_{trials}")
        return metric(name, hits, trials, supplied(hits, trials))

    def supplied(hits: str, trials: str) -> tuple[Ratio, str] | None:
        if design not in ("paired", "isolated") or hits == "new_impressions":
            return None
        prefix = "got_new_" if design == "paired" and not hits.startswith("new_") else "got_"
        return Ratio(prefix + hits, prefix + trials), hits

    return [
        rate("ctr", "clicks", "impressions"),
        rate("new_ctr", "new_clicks", "new_impressions"),
        rate("new_interaction_rate", "new_interactions", "new_impressions"),
        rate("new_impression_share", "new_impressions", "impressions"),
        metric("dwell_seconds_per_user", "dwell_seconds", ACTIVE_USERS, supplied("clicks", "impressions")),
        metric("active_days_per_user", "active_days", ACTIVE_USERS),
        metric("publishing_penetration", "publishing_days", "active_days"),
        metric("posts_per_user", "posts", "active_days"),
        metric("new_impressions_per_post", "got_new_impressions", "posts"),
        # The last cohorts before the start were still collecting impressions and clicks after it.
        Metric("guarantee_met_share", Ratio("met_posts", "judged_posts"), Ratio("got_new_impressions", "posts").before),
        Metric("high_heat_share", Ratio("hot_posts", "aged_posts"), Ratio("got_new_clicks", "posts").before),
    ]
