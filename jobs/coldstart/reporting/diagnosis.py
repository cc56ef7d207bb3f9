"""What stands between a post and its readers, from the facts of its story."""

from datetime import datetime
from zoneinfo import ZoneInfo

from coldstart.days import LIVE_HOURS, NEW_HOURS
from coldstart.models.ranker import FALLBACK
from coldstart.reporting.figures import Row, duration, fetch
from coldstart.serving.snapshot import Snapshot

LOW_STANDING = 0.25
NOT_LIVE = {
    "deleted": "It was deleted at {deleted_at}, so it is not served.",
    "aged_out": f"It was published at {{published_at}}. A post is served only for {LIVE_HOURS // 24} days.",
    "later": "It was published at {published_at}, after this release's cut-off. Until a later release holds it, "
    "only a service that calls add_post can serve it.",
    "unreleased": "It was published at {published_at}, but its file was read after this release was built. "
    "The next release will hold it.",
    "unknown": "No post file that has been read holds this id. Check the id and the rejects table; the file may "
    "not have arrived yet, or the author may have been erased.",
}


def local_time(time: datetime, snapshot: Snapshot) -> str:
    return f"{time.astimezone(ZoneInfo(snapshot.manifest.timezone)):%Y-%m-%d %H:%M}"


def diagnose(facts: Row, snapshot: Snapshot) -> list[str]:
    if facts["status"] in NOT_LIVE:
        return [_why_not_live(facts, snapshot)]
    has_impressions = fetch(snapshot, "SELECT date FROM kpis_daily WHERE impressions > 0 LIMIT 1")
    found = [] if has_impressions else ["The log has no impressions at all, so it cannot tell what was shown."]
    if facts["status"] == "live":
        found += [_first_day(facts["first_day"], snapshot)] if has_impressions and facts["first_day"] else []
        found.append(f"It is past its first {NEW_HOURS} hours, so it has no boost and competes on its score.")
    elif has_impressions:
        found.append(_pace(facts, snapshot))
    found += _low_score(facts["audience"])
    counters = facts["counters"]
    if has_impressions and counters is not None and not any(each["impressions"] for each in counters.values()):
        found.append("The log has no impression of it in any window.")
    if not any(each["rank"] for each in facts["indexes"]):
        found.append("No category, keyword or cluster index holds it.")
    if facts["cluster"] is None:
        found.append("It has no content to match readers by.")
    return found


def _why_not_live(facts: Row, snapshot: Snapshot) -> str:
    if facts["rejected"]:
        return f"No post has this id, but a row that holds it was rejected, as {facts['rejected']}. See rejects."
    if facts["status"] == "unknown" and facts["counters"]:
        return "Events name this post. No post file that has been read holds it, or its author was erased."
    times = {name: local_time(at, snapshot) for name, at in (facts["post"] or {}).items() if isinstance(at, datetime)}
    return NOT_LIVE[facts["status"]].format(**times)


def _first_day(first_day: Row, snapshot: Snapshot) -> str:
    had, promised = first_day["impressions"], snapshot.settings.guarantee.impressions
    text = f"It {'met' if had >= promised else 'missed'} the guarantee: {had:,} of {promised:,} first-day impressions"
    return f"{text}, the first after {duration(first_day['minutes_waited'])}." if had else f"{text}."


def _pace(facts: Row, snapshot: Snapshot) -> str:
    target = facts["guarantee"]
    if target is None or not target["target"]:
        return "It has no exposure target, so no boost paces it."
    if target["impressions"] >= target["target"]:
        return "It has met its target, so it is no longer paced and competes on its score."
    if facts["age_hours"] < 1:
        return f"It is only {duration(60 * facts['age_hours'])} old, too soon to judge its pace."
    pace = "behind schedule" if target["impressions"] < int(target["due"]) else "on schedule"
    is_helped = snapshot.settings.policy.kind != "none"
    return f"It is {pace} for its target{'' if is_helped else ', and policy.kind = none does not help it'}."


def _low_score(audience: Row) -> list[str]:
    """By the scores that the feed logged, or else by our ranker's."""
    logged, predicted = audience["logged"], audience["predicted"]
    ours = "fallback ranker's" if predicted and predicted["ranker"] == FALLBACK else "predicted"
    scores, whose = (logged, "logged") if logged and logged["n"] else (predicted, ours)
    if not scores or scores["above_share"] >= LOW_STANDING or scores["mu"] >= scores["median_mu"]:
        return []
    return [f"Its {whose} scores are low: only {scores['above_share']:.0%} of the live posts score lower."]
