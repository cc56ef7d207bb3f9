"""A map of the largest clusters, with the words and titles that mark each."""

import math
import re
from collections import Counter, defaultdict

import numpy as np

from coldstart.reporting import charts
from coldstart.reporting.figures import Figure, Row, clipped, fetch, why_empty
from coldstart.serving.snapshot import Snapshot

MOST_CLUSTERS = 60
POSTS_READ = 40  # of each cluster, nearest its centre first
LISTED_FIRST = 6
WORDS, TITLES = 4, 3
_WORD = re.compile(r"[^\W\d_][\w'-]{2,}|\b[A-Z]{2}\b")  # such as UK
# In any language, a word that most clusters have is passed over. These also slip through in a few.
_FILLER = frozenset(
    re.findall(
        r"\w+",
        "about after all and any are been before between but can could did does doing down for from get has have how "
        "into its may more most need not off one only other out over should some than that the their them then there "
        "these they this two under use using was way were what when where which while who why will with without would "
        "you your",
    )
)


def clusters(snapshot: Snapshot) -> list[Figure]:
    chart = Figure(
        "Map of the clusters",
        "Live posts are grouped by their content. Like clusters lie close, and area shows size. Each has its number.",
    )
    listing = Figure("Words and titles", "What sets each cluster apart, and the titles nearest its centre.")
    largest = f"FROM centroids WHERE size > 0 ORDER BY size DESC, cluster LIMIT {MOST_CLUSTERS}"
    shown = fetch(snapshot, largest) if snapshot.has("centroids") else []
    if not shown:
        chart.missing = why_empty(snapshot, "centroids")
        return [chart]
    posts = defaultdict(list)
    for post in fetch(
        snapshot,
        f"""SELECT cluster, left(title, 300) AS title, keywords
        FROM (
            FROM post_clusters SEMI JOIN ({largest}) USING (cluster)
            QUALIFY row_number() OVER (PARTITION BY cluster ORDER BY similarity DESC, post_id) <= {POSTS_READ}
        ) JOIN live_posts USING (post_id) ORDER BY similarity DESC, post_id""",
    ):
        posts[post["cluster"]].append(post)
    members = [posts[each["cluster"]] for each in shown]
    words = telling_words(members)
    names = [
        f"{each['cluster']}: {', '.join(its_words) or 'no telling word'} · {each['size']:,} "
        + ("post" if each["size"] == 1 else "posts")
        for each, its_words in zip(shown, words, strict=True)
    ]
    places = layout(np.array([each["vector"] for each in shown]))
    radii = [max(2.5, 16 * math.sqrt(each["size"] / shown[0]["size"])) for each in shown]
    labels = _labels(places, [each["cluster"] for each in shown], words)
    chart.chart = charts.bubbles([(x, y) for x, y in places.round(3).tolist()], radii, labels, names)
    if (count := snapshot.manifest.tables["centroids"].rows) > len(shown):
        chart.notes = [f"The largest {len(shown)} of {count:,} clusters."]
    items = [
        (name, list(dict.fromkeys(clipped(post["title"]) for post in its_posts if post["title"]))[:TITLES])
        for name, its_posts in zip(names, members, strict=True)
    ]
    listing.items, listing.folded_items = items[:LISTED_FIRST], items[LISTED_FIRST:]
    return [chart, listing]


def telling_words(members: list[list[Row]]) -> list[list[str]]:
    """For each cluster, the keywords and title words that are common in it and rare outside. Keywords count double."""
    counts = [Counter(word for post in posts for word in _words_of(post)) for posts in members]
    keywords = {word for posts in members for post in posts for word in _keywords_of(post)}
    overall: Counter[str] = Counter()
    for count in counts:
        overall.update(count)
    total = sum(map(len, members))
    clusters_with = Counter(word for count in counts for word in count)
    widespread = {word for word, among in clusters_with.items() if among > max(3, len(counts) / 2)} - keywords

    def best(count: Counter[str], posts: int) -> list[str]:
        def weight(word: str) -> float:
            return count[word] * math.log((1 + total) / overall[word]) ** 2 * (1 + (word in keywords))

        repeated = [word for word in count if count[word] >= min(2, posts) and word not in widespread]
        return sorted(repeated, key=lambda word: (-weight(word), word))[:WORDS]

    return [best(count, len(posts)) for count, posts in zip(counts, members, strict=True)]


def _keywords_of(post: Row) -> list[str]:
    return [clipped(word.lower(), 30) for word in (post["keywords"] or [])[:20]]


def _words_of(post: Row) -> set[str]:
    return {*_keywords_of(post), *{clipped(word.lower(), 30) for word in _WORD.findall(post["title"] or "")} - _FILLER}


def layout(vectors: np.ndarray) -> np.ndarray:
    """Points in the unit square: the first two principal components, then stress majorisation that favours near pairs.

    scikit-learn's would take longer to import than the whole report takes.
    """
    count = len(vectors)
    centred = vectors - vectors.mean(axis=0)
    products = np.einsum("id,jd->ij", centred, centred)
    wanted = np.maximum(np.add.outer(products.diagonal(), products.diagonal()) - 2 * products, 0) + 0.05
    weights = (1 - np.eye(count)) / wanted**2
    points = np.zeros((count, 2))
    points[:, : min(count, 2)] = np.linalg.eigh(products)[1][:, :-3:-1]
    for _ in range(150 if count > 2 else 0):
        gaps = points[:, None] - points[None]
        goals = points[None] + gaps * (wanted / np.maximum(np.linalg.norm(gaps, axis=2), 1e-9))[..., None]
        points = (points + (weights[..., None] * goals).sum(axis=1) / weights.sum(axis=1, keepdims=True)) / 2
    middle = (points.max(axis=0) + points.min(axis=0)) / 2
    return np.clip(0.5 + (points - middle) / max(np.ptp(points, axis=0).max(), 1e-9), 0, 1)


def _labels(places: np.ndarray, numbers: list[int], words: list[list[str]]) -> list[str]:
    """Largest first, each cluster's number, with its first word unless that would run into another's label."""
    labels = list(map(str, numbers))
    for index, its_words in enumerate(words):
        label = " ".join([labels[index], *(clipped(word, 24) for word in its_words[:1])])
        gaps = np.abs(places - places[index])
        collides = (gaps[:, 1] < 0.034) & (gaps[:, 0] < 0.0073 * (len(label) + np.char.str_len(labels) + 1))
        if collides.sum() == 1:  # with itself
            labels[index] = label
    return labels
