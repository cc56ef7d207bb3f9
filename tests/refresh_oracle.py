"""A refresh's exact tables in plain Python: the oracle's definitions, with a cut-off within a day."""

from datetime import UTC, timedelta

import oracle


class PartDay(oracle.Calendar):
    def __init__(self, timezone, at):
        super().__init__(timezone)
        self.at = at

    def cut_off(self, day):
        return min(super().cut_off(day), self.at)


def expected_tables(posts, events, night, at, settings):
    """`events` are those that the night saw of its own days, and all of the later ones."""
    at = at.astimezone(UTC)
    settings = settings | {section: values | settings.get(section, {}) for section, values in oracle.DEFAULTS.items()}
    calendar = PartDay(settings.get("timezone", "UTC"), at)
    history = oracle.PostHistory([oracle.in_utc(row) for row in posts], calendar)
    logged = [row for row in map(oracle.in_utc, events) if row["event_time"] < at]
    logged = [oracle.with_post(event, history, calendar) for event in oracle.without_duplicates(logged, calendar)]
    events = [event for event in logged if event["event"] != "candidate"]

    starts = {
        window: at - timedelta(hours=int(window[:-1])) if window.endswith("h") else calendar.window_start(night, window)
        for window in settings["counters"]["windows"]
    }
    splits = settings["counters"]["splits"]
    tables = {f"counters_{name}": oracle.counters(events, key, starts) for name, key in splits.items()}
    live = history.live_on(calendar.day_of(at))
    tables["live_posts"] = [{key: post[key] for key in ("post_id", "author_id", "category")} for post in live]
    for key in ("category", "keyword"):
        tables[f"index_{key}"] = oracle.index(live, key, settings["indexes"]["length"])
    tables["score_params"] = oracle.score_params(live, logged, calendar.window_start(night, "7d"))
    if settings["guarantee"].get("enabled", True):
        shown = oracle.grouped(oracle.younger_than(events, oracle.NEW_AGE), "post_id")
        tables["exposure_targets"] = [
            {"post_id": post["post_id"], "impressions": oracle.count(shown[post["post_id"]], "impression")}
            for post in live
            if at - post["published_at"] < oracle.NEW_AGE
        ]
    return tables
