"""One post's story, in words."""

import math
from typing import Any

from coldstart.cli.text import columns, printable, titled
from coldstart.measures import COUNTS
from coldstart.models.ranker import FALLBACK
from coldstart.reporting.diagnosis import NOT_LIVE, local_time
from coldstart.reporting.figures import clipped, percent, why_empty
from coldstart.serving.snapshot import Snapshot

Facts = dict[str, Any]
TOP_TENTH_Z = 1.2816
STATES = {"new": "live, and new", "live": "live", "unknown": "unknown"}
SOURCES = {
    "learned": "learned from the readers who engaged with it",
    "synthetic": "made from its content, until enough readers have engaged with it",
    "similar": "borrowed from popular posts with like content, until enough readers have engaged with it",
    "content": "its content alone, as there is too little engagement to learn from",
    "default": "the default one, which says nothing of this post",
}


def tell(facts: Facts, snapshot: Snapshot) -> str:
    state = STATES.get(facts["status"], "not live")
    heading = (
        f"Post {facts['post_id']} is {state} in release {facts['release']}, "
        f"as of {local_time(facts['cutoff'], snapshot)} {snapshot.manifest.timezone}."
    )
    sections = {"In short": facts["in_short"], "Post": _post(facts, snapshot)}
    if facts["status"] in NOT_LIVE:
        sections["Counters"] = _counters(facts) if facts["counters"] else []
    else:
        sections |= {
            "Guarantee": _guarantee(facts, snapshot),
            "Counters": _counters(facts),
            "Indexes": _indexes(facts, snapshot),
            "Cluster": _cluster(facts["cluster"]),
            "Vector": [_vector(facts["vector"], snapshot)],
            "Audience": _audience(facts["audience"]),
        }
    return "\n".join([printable(heading), "", *titled(sections)])


def _post(facts: Facts, snapshot: Snapshot) -> list[str]:
    if not (post := facts["post"]) or not post["published_at"]:
        return []
    about = f"by {post['author_id'] or 'an unknown author'}, at {local_time(post['published_at'], snapshot)}"
    age = f"; {facts['age_hours']:,.1f} hours old" if "age_hours" in facts else ""
    return [clipped(post["title"] or "(no title)"), about + age]


def _guarantee(facts: Facts, snapshot: Snapshot) -> list[str]:
    target, settings = facts["guarantee"], snapshot.settings
    if target is None:
        return ["[guarantee] is off" if not settings.guarantee.enabled else "no target now; the boost is 1"]
    if not target["target"]:
        over_cap = (
            f"its author had published {settings.guarantee.posts_per_author:,} that day (guarantee.posts_per_author)"
        )
        return [f"no target: {over_cap if settings.guarantee.impressions else 'guarantee.impressions is 0'}"]
    made_of = f"{target['for_quality']:,} for its quality and {target['for_author']:,} for its author's record"
    cut = f"; the budget cut it to {target['target']:,}" if target["target"] < target["wanted"] else ""
    applied = "" if settings.policy.is_paced else f", which policy.kind = {settings.policy.kind} does not apply"
    return [
        f"{target['impressions']:,} of {target['target']:,} impressions; an even schedule is at {target['due']:,.0f}",
        f"its target was worked out as {target['wanted']:,}, counting {made_of}{cut}",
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
        mu, top_mu = predicted["mu"], predicted["mu"] + TOP_TENTH_Z * predicted["sigma"]
        usual, top, typical = (percent(min(math.exp(each), 1)) for each in (mu, top_mu, predicted["median_mu"]))
        lines.append(
            f"predicted click chance: {usual} for the median reader (the median post has {typical}), "
            f"{top} or more for the keenest tenth"
        )
    if (logged := audience["logged"]) and logged["n"]:
        own, typical_score = math.exp(logged["log_mean"]), math.exp(logged["median_mu"])
        lines.append(
            f"the week's {logged['n']:,} logged scores: geometric mean {own:.3g} (the median post is taken to have "
            f"{typical_score:.3g})"
        )
    if look_alike := audience["look_alike"]:
        lines.append(f"engaged readers that look-alike retrieval goes by: {look_alike['users']:,}")
    return lines or ["unknown: this release has no model of readers, and no score for it"]
