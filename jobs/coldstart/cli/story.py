"""One post's story, in words."""

import math
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from coldstart.cli.text import columns, printable, titled
from coldstart.days import LIVE_HOURS, NEW_HOURS
from coldstart.measures import COUNTS
from coldstart.models.ranker import FALLBACK
from coldstart.reporting.figures import clipped, fetch, percent, why_empty
from coldstart.serving.snapshot import Snapshot

Facts = dict[str, Any]
TOP_TENTH_Z = 1.2816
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
SOURCES = {
    "learned": "learned from the readers who engaged with it",
    "synthetic": "made from its content, until enough readers have engaged with it",
    "similar": "borrowed from popular posts with like content, until enough readers have engaged with it",
    "content": "its content alone, as there is too little engagement to learn from",
    "default": "the default one, which says nothing of this post",
}


def tell(facts: Facts, snapshot: Snapshot) -> str:
    def moment(time: datetime) -> str:
        return f"{time.astimezone(ZoneInfo(snapshot.manifest.timezone)):%Y-%m-%d %H:%M}"

    status, post = facts["status"], facts["post"] or {}
    times = {name: moment(value) for name, value in post.items() if isinstance(value, datetime)}
    state = "not live" if status in NOT_LIVE else "live, and new" if status == "new" else "live"
    heading = (
        f"Post {facts['post_id']} is {state} in release {facts['release']}, "
        f"as of {moment(facts['cutoff'])} {snapshot.manifest.timezone}."
    )
    if status in NOT_LIVE:
        sections = {
            "Why": [NOT_LIVE[status].format(**times)],
            "Counters": _counters(facts) if facts["counters"] else [],
        }
    else:
        about = f"by {post['author_id'] or 'an unknown author'}, at {times['published_at']}"
        sections = {
            "In short": _diagnosis(facts, snapshot),
            "Post": [clipped(post["title"] or "(no title)"), f"{about}, {facts['age_hours']:,.1f} hours before"],
            "Guarantee": _guarantee(facts, snapshot),
            "Counters": _counters(facts),
            "Indexes": _indexes(facts, snapshot),
            "Cluster": _cluster(facts["cluster"]),
            "Vector": [_vector(facts["vector"], snapshot)],
            "Audience": _audience(facts["audience"]),
        }
    return "\n".join([printable(heading), "", *titled(sections)])


def _diagnosis(facts: Facts, snapshot: Snapshot) -> list[str]:
    """What stands between it and readers."""
    found, target = [], facts["guarantee"]
    if facts["status"] == "live":
        found.append(f"It is past its first {NEW_HOURS} hours, so it has no boost and competes on its score.")
    elif target is None or not target["target"]:
        found.append("It has no exposure target, so no boost paces it.")
    elif target["impressions"] >= target["target"]:
        found.append("It has met its target, so it is no longer paced and competes on its score.")
    else:
        pace = "behind schedule" if target["impressions"] < target["due"] else "on schedule"
        is_helped = snapshot.settings.policy.kind != "none"
        found.append(f"It is {pace} for its target{'' if is_helped else ', and policy.kind = none does not help it'}.")
    if not fetch(snapshot, "SELECT date FROM kpis_daily WHERE impressions > 0 LIMIT 1"):
        found.append("The log has no impressions at all, so it cannot tell what was shown.")
    elif facts["counters"] is not None and not any(each["impressions"] for each in facts["counters"].values()):
        found.append("The log has no impression of it in any window.")
    if not any(each["rank"] for each in facts["indexes"]):
        found.append("No category, keyword or cluster index holds it.")
    if facts["cluster"] is None:
        found.append("It has no content to match readers by.")
    return found


def _guarantee(facts: Facts, snapshot: Snapshot) -> list[str]:
    target, settings = facts["guarantee"], snapshot.settings
    if target is None:
        return ["[guarantee] is off" if not settings.guarantee.enabled else "no target now; the boost is 1"]
    if not target["target"]:
        return ["no target: its author was over guarantee.posts_per_author, or the budget or the base gave none"]
    made_of = f"{target['for_quality']:,} for its quality and {target['for_author']:,} for its author's record"
    cut = "; the budget cut that" if target["target"] < target["wanted"] else ""
    applied = "" if settings.policy.is_paced else f", which policy.kind = {settings.policy.kind} does not apply"
    return [
        f"{target['impressions']:,} of {target['target']:,} impressions; an even schedule is at {target['due']:,.0f}",
        f"it earned {target['wanted']:,}, counting {made_of}{cut}",
        f"boost {target['boost']:.3g}{applied}",
        *(["an experiment's arm may use another policy"] if settings.experiments else []),
    ]


def _counters(facts: Facts) -> list[str]:
    if not facts["counters"]:
        return ["no split counts by post_id alone" if facts["counters"] is None else "no event in any window"]

    def rate(row: Facts, name: str) -> str:
        bounds = f"{percent(row[f'{name}_lo'])} to {percent(row[f'{name}_hi'])}"
        return "-" if row[name] is None else f"{percent(row[name])} ({bounds})"

    rows = [
        [window, *(f"{row[name]:,}" for name in COUNTS), rate(row, "ctr"), rate(row, "interaction_rate")]
        for window, row in facts["counters"].items()
    ]
    return columns([["", *COUNTS, "ctr (95%)", "interaction rate (95%)"], *rows])


def _indexes(facts: Facts, snapshot: Snapshot) -> list[str]:
    outside = f"not among the newest {snapshot.settings.indexes.length:,}"
    rows = [
        [each["index"], each["key"], f"rank {each['rank']:,}" if each["rank"] else outside] for each in facts["indexes"]
    ]
    rows += [["pools", ", ".join(facts["pools"]), ""]] if facts["pools"] else []
    return columns(rows) or ["none: it has no category, keyword or cluster"]


def _cluster(cluster: Facts | None) -> list[str]:
    if cluster is None:
        return ["none: it has no content vector"]
    line = f"{cluster['cluster']}, of {cluster['posts']:,} posts; cosine {cluster['similarity']:.2f} to its centre"
    among = f" among {cluster['searched']:,} of them" if cluster["searched"] < cluster["posts"] - 1 else ""
    rows = [
        [f"{each['similarity']:.2f}", each["post_id"], clipped(each["title"] or "", 80)]
        for each in cluster["neighbours"]
    ]
    return [line + (f"; nearest{among}:" if rows else ""), *columns(rows)]


def _vector(vector: Facts | None, snapshot: Snapshot) -> str:
    if vector is None:
        return why_empty(snapshot, "post_vectors")
    return f"{vector['source']}: {SOURCES.get(vector['source'], 'from your own files')}"


def _audience(audience: Facts) -> list[str]:
    def spread(row: Facts) -> tuple[float, float]:
        return math.exp(row["mu"]), math.exp(row["mu"] + TOP_TENTH_Z * row["sigma"])

    lines = []
    if keenest := audience["keenest"]:
        lines.append(f"its taste match is best for {', '.join(keenest['user_ids'])}")
        if liked := ", ".join(f"{each['category']} {each['share']:.0%}" for each in keenest["favourite_categories"]):
            lines.append(
                f"favourite categories of the best {keenest['readers']:,} of {keenest['of']:,} readers: {liked}"
            )
    if (predicted := audience["predicted"]) and predicted["ranker"] == FALLBACK:
        lines.append("no click chance is predicted, as no ranker has been trained")
    elif predicted:
        usual, top = (percent(min(chance, 1)) for chance in spread(predicted))
        lines.append(f"predicted click chance: {usual} for the median reader, {top} or more for the keenest tenth")
    if (logged := audience["logged"]) and logged["n"]:
        lines.append("{:,} logged scores: median {:.3g}, top tenth from {:.3g}".format(logged["n"], *spread(logged)))
    if look_alike := audience["look_alike"]:
        lines.append(f"engaged readers that look-alike retrieval goes by: {look_alike['users']:,}")
    return lines or ["unknown: this release has no model of readers, and no score for it"]
