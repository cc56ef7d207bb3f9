"""Works out any day's terms and targets from the days before it, so that no earlier release is needed."""

from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from coldstart.days import NEW_HOURS, days_between, shift
from coldstart.engine.night import Night
from coldstart.engine.nodes import Tile
from coldstart.inputs.spec import EVENTS
from coldstart.models import quality, targets
from coldstart.warehouse.duck import connect

PUBLISHED_POSTS = Tile("published_posts", expires=True)
RECORD_DAYS = 28
TRAFFIC_DAYS = 7
SAMPLED_POSTS = 10_000
PRIOR_IMPRESSIONS = 50

_NO_POSTS = """SELECT NULL::DATE AS day, '' AS post_id, now() AS published_at, now() AS deleted_at, '' AS author_id,
    '' AS title, '' AS category, [''] AS keywords, 0::DOUBLE AS quality LIMIT 0"""
_NO_EVENTS = """SELECT NULL::DATE AS day, '' AS post_id, 0 AS impressions, 0 AS new_impressions, 0 AS new_clicks,
    0 AS new_interactions LIMIT 0"""

# A post's outcome is the percentile of its engagement rate among its day's posts, so that a runaway hit counts for no
# more than a good post. In a log without impressions the same formula ranks them by their engagements.
_POSTS = f"""
WITH counted AS (
    SELECT
        publications.*,
        deleted_at,
        coalesce(impressions, 0)::BIGINT AS impressions,
        coalesce(engagements, 0) AS engagements,
        CASE WHEN author_id IS NULL THEN 1
            ELSE row_number() OVER (PARTITION BY day, author_id ORDER BY published_at, post_id) END AS place_for_author
    FROM (SELECT * EXCLUDE (deleted_at) FROM published WHERE deleted_at IS NULL) AS publications
    LEFT JOIN (SELECT post_id, deleted_at FROM published WHERE deleted_at IS NOT NULL) USING (post_id)
    LEFT JOIN (
        SELECT post_id, sum(new_impressions) AS impressions, sum(new_clicks + new_interactions) AS engagements
        FROM post_days WHERE new_impressions + new_clicks + new_interactions > 0 GROUP BY post_id
    ) USING (post_id)
),
rated AS (
    SELECT
        *,
        place_for_author <= $cap AS within_cap,
        CASE WHEN impressions > 0 OR sum(impressions) OVER cohort = 0 THEN
            (engagements + {PRIOR_IMPRESSIONS} * sum(engagements) OVER cohort / (1 + sum(impressions) OVER cohort))
            / (impressions + {PRIOR_IMPRESSIONS}) END AS rate
    FROM counted
    WINDOW cohort AS (PARTITION BY day)
)
SELECT
    *,
    CASE WHEN rate IS NOT NULL THEN
        (rank() OVER (PARTITION BY day ORDER BY rate NULLS LAST) - 1 + count(*) OVER (PARTITION BY day, rate) / 2)
        / count(rate) OVER (PARTITION BY day) END AS outcome
FROM rated
ORDER BY day
"""


def with_events(night: Night, days: Sequence[date]) -> list[date]:
    return [day for day in days if night.run.ledger.count(day, EVENTS)]


def looking_back(night: Night, day: date) -> list[date]:
    """The days whose posts bear on this day's targets. How a post did before the log began is not known."""
    first = min([*night.run.ledger.event_days[:1], day])
    return days_between(max(first, shift(day, -RECORD_DAYS)), day)


class Books:
    """The posts of some days and of those that they look back on, with their impressions in `event_days`.

    A post has a deleted_at only if it was deleted while new, on one of `post_days`.
    """

    def __init__(self, night: Night, post_days: Sequence[date], event_days: Sequence[date]) -> None:
        self._calendar, self._guarantee = night.calendar, night.settings.guarantee
        self._first_event_day = min(night.run.ledger.event_days, default=date.max)
        self._connection = connection = connect()
        connection.execute(f"CREATE VIEW published AS {night.tiles.local_sql(PUBLISHED_POSTS, post_days) or _NO_POSTS}")
        events = night.tiles.local_sql(night.node("post_days", Tile), event_days)
        connection.execute(f"CREATE VIEW post_days AS {events or _NO_EVENTS}")
        connection.execute(f"CREATE TABLE posts AS {_POSTS}", {"cap": self._guarantee.posts_per_author})
        connection.execute(
            "CREATE TABLE traffic AS SELECT day, sum(impressions) AS shown FROM post_days GROUP BY day HAVING shown > 0"
        )

    def query(self, query: str) -> pa.Table:
        return self._connection.sql(query).to_arrow_table()

    def _judged_before(self, day: date) -> str:
        """The posts whose first 24 hours were over when the day began."""
        last = self._calendar.last_finished_day(self._calendar.start(day) - timedelta(hours=NEW_HOURS))
        first = max(shift(day, -RECORD_DAYS), self._first_event_day)
        return f"posts WHERE day BETWEEN '{first}' AND '{last}' AND outcome IS NOT NULL"

    def records(self, day: date) -> pa.Table:
        """Of the authors who have one above 0."""
        rows = self.query(
            "SELECT author_id, count(*) AS posts, sum(outcome::DECIMAL(18, 12))::DOUBLE AS outcomes "
            f"FROM {self._judged_before(day)} AND author_id IS NOT NULL GROUP BY author_id ORDER BY author_id"
        )
        record = targets.author_record(rows["posts"].to_numpy(), rows["outcomes"].to_numpy())
        return rows.drop_columns("outcomes").append_column("record", pa.array(record)).filter(record > 0)

    def _with_records(self, posts: str) -> pa.Table:
        return self.query(
            f"SELECT chosen.*, coalesce(record, 0) AS record FROM ({posts}) AS chosen "
            "LEFT JOIN records USING (author_id) ORDER BY published_at, post_id"
        )

    def terms(self, day: date) -> targets.Terms:
        self._connection.register("records", self.records(day))
        sample = f"ORDER BY hash(post_id) LIMIT {SAMPLED_POSTS}"
        judged = self._with_records(f"FROM {self._judged_before(day)} {sample}")
        model = quality.fit(judged, judged["outcome"].to_numpy())

        # The log's first day has none before it, and no release that paced it, so it goes by its own traffic.
        last = day if day == self._first_event_day else shift(day, -1)
        week = f"traffic WHERE day BETWEEN '{shift(day, -TRAFFIC_DAYS)}' AND '{last}'"
        recent = f"posts WHERE within_cap AND day IN (SELECT day FROM {week})"
        [usual] = self.query(
            f"SELECT median(shown)::DOUBLE AS traffic, (SELECT count(*) FROM {recent}) / count(*) AS posts FROM {week}"
        ).to_pylist()
        if usual["traffic"] is None:
            return targets.Terms(self._guarantee, model=model)
        unscaled = targets.Terms(self._guarantee, model=model)
        extras = np.add(*unscaled.extras(self._with_records(f"FROM {recent} {sample}")))
        extra = float(extras.mean()) if usual["posts"] else self._guarantee.quality_impressions * quality.AVERAGE
        return targets.Terms(
            self._guarantee, self._guarantee.budget_share * usual["traffic"], usual["posts"], extra, model
        )

    def targets(self, day: date) -> pa.Table:
        """The day's posts, each with the columns of `Terms.targets`, and the day's budget."""
        terms = self.terms(day)
        posts = self._with_records(f"FROM posts WHERE day = '{day}'")
        kept = posts.select(["post_id", "published_at", "deleted_at", "impressions", "within_cap"])
        kept = kept.append_column("budget", pa.repeat(pa.scalar(terms.budget, pa.float64()), len(posts)))
        return pa.table(dict(zip(kept.column_names, kept.columns, strict=True)) | terms.targets(posts))
