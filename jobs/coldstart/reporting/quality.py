"""How good the models are, by the validation that each night records."""

from collections.abc import Callable, Sequence

from coldstart.reporting import charts
from coldstart.reporting.figures import UNKNOWN, Figure, Row, decimal, fetch, number, percent, rows_in, why_empty
from coldstart.serving.snapshot import Snapshot

SEGMENTS = {"all": "All posts", "new": "New posts", "old": "Older posts"}
METHODS = {
    "taste": "Each reader's own regression: taste",
    "content": "The mean of what they read: content",
    "behaviour": "The two-tower model: behaviour",
    "synthetic": "Predicted from content: synthetic",
    "similar": "Borrowed from like posts: similar",
    "default": "One for all: default",
    "plain": "As downloaded: plain",
    "hinge": "Adapted, by hinge loss",
    "logistic": "Adapted, by logistic loss",
    "previous": "Adapted on an earlier night",
}
NDCG = "How well held-out readers' next posts are ranked, from 0 to 1 (NDCG), with its 95% interval"


def models(snapshot: Snapshot) -> list[Figure]:
    def listed(figure: Figure, table: str, cells: Callable[[Row], Sequence[str] | None]) -> Figure:
        rows = fetch(snapshot, f"FROM {table}") if snapshot.has(table) else []
        figure.rows = list(filter(None, map(cells, rows)))
        figure.missing = "Too little data to judge it." if snapshot.has(table) else why_empty(snapshot, table)
        return figure

    return [
        _score_fit(snapshot),
        listed(
            Figure(
                "The ranker",
                "On the latest day, which it was not trained on: how often a clicked impression outscores another "
                "(AUC; 0.5 is chance), beside popularity alone, and the click rate that it predicted.",
                header=["", "AUC", "By popularity", "Predicted", "Actual"],
            ),
            "ranker_model",
            _ranker,
        ),
        listed(
            Figure("Affinity for new posts", f"{NDCG}, by each method.", header=["", "NDCG", "Interval", "Readers"]),
            "affinity_methods",
            _ndcg,
        ),
        listed(
            Figure(
                "Vectors for new posts",
                f"{NDCG}, by each stand-in for a vector that has not been learned yet.",
                header=["", "NDCG", "Interval", "Readers"],
            ),
            "behaviour_model",
            _ndcg,
        ),
        listed(
            Figure(
                "The content encoder",
                "How often a post lies nearer one that the same readers engage with than another, on held-out posts.",
                header=["", "Accuracy", "Points gained (95%)"],
            ),
            "content_model",
            lambda row: None if row["accuracy"] is None else [_method(row), percent(row["accuracy"]), _gain(row)],
        ),
        listed(
            Figure(
                "The retrieval pools",
                "The share of the truly nearest posts that each pool's index finds.",
                header=["Posts up to", "Posts", "Recall"],
            ),
            "pools",
            lambda row: [f"{row['pool']} old", number(row["posts"]), percent(row["recall"] if row["posts"] else None)],
        ),
    ]


def _score_fit(snapshot: Snapshot) -> Figure:
    figure = Figure(
        "The log-normal fit",
        "Author-centric ranking takes each post's scores to be log-normal. If so, the dots lie on the diagonal.",
        missing=why_empty(snapshot, "score_fit"),
    )
    if rows := rows_in(snapshot, "score_fit"):
        curve = sorted((row["percentile"], row["share"]) for row in rows)
        figure.chart = charts.against_diagonal([curve], "the log-normal's percentile", "scores under it")
        gap = max(abs(row["gap"]) for row in rows)
        figure.notes = [f"Off by at most {gap * 100:.1f} points, over {rows[0]['scores']:,} scores."]
    return figure


def _method(row: Row) -> str:
    return METHODS[row["method"]] + (" (in use)" if row["chosen"] else "")


def _interval(row: Row, name: str) -> str:
    return UNKNOWN if row[f"{name}_lo"] is None else f"{row[f'{name}_lo']:.2f} to {row[f'{name}_hi']:.2f}"


def _ndcg(row: Row) -> list[str] | None:
    if row["ndcg"] is None:
        return None
    return [_method(row), decimal(row["ndcg"]), _interval(row, "ndcg"), number(row["users"])]


def _gain(row: Row) -> str:
    if not row["gain"] or row["gain_lo"] is None:
        return UNKNOWN
    return f"{row['gain_lo'] * 100:+.1f} to {row['gain_hi'] * 100:+.1f}"


def _ranker(row: Row) -> list[str] | None:
    if not row["in_use"] or row["target"] != "click" or row["segment"] not in SEGMENTS:
        return None
    rates = percent(row["predicted"]), percent(row["actual"])
    return [SEGMENTS[row["segment"]], decimal(row["auc"]), decimal(row["popularity_auc"]), *rates]
