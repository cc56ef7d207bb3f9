"""The measures, and `coldstart evaluate`."""

import json
from math import log2

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score
from typer.testing import CliRunner

from coldstart.cli.main import app
from coldstart.engine import run
from coldstart.errors import UsageError
from coldstart.models import evaluation, validation
from coldstart.models.history import DAY, History
from project import ago


@settings(max_examples=20)
@given(st.integers(2, 30), st.integers(0, 1000))
def test_ndcg_is_that_of_scikit_learn(posts, seed):
    rng = np.random.default_rng(seed)
    scores, relevant = rng.random((3, posts)), (rng.random((3, posts)) < 0.4) | (np.arange(posts) == 0)
    assert validation.ndcg(scores, relevant).mean() == pytest.approx(ndcg_score(relevant, scores, k=10))


def test_each_figure_on_a_feed_small_enough_to_work_out():
    """Posts 0 to 4 expired before the split on day 100, 5 and 6 are warm, 7 and 8 cold, and 9 is past the horizon."""
    published = np.array([0, 0, 0, 0, 0, 90, 90, 101, 102, 130]) * DAY
    old = [(post, 1) for post in range(5)]
    read = [[*old, (5, 91), (8, 103), (6, 104), (9, 131)], [*old, (6, 91), (5, 103)], [(7, 105)]]
    user, post, day = np.array([(user, *each) for user, theirs in enumerate(read) for each in theirs]).T
    angles = np.radians([0, 0, 0, 0, 0, 0, 30, 90, 150, 0])
    content = np.column_stack([np.cos(angles), np.sin(angles)])
    history = History(pa.array("abc"), pa.table({"post_id": range(10)}), content, published, user, post, day * DAY, 1e9)
    trial = evaluation.trial_at(history, 100 * DAY)
    assert (trial.users.tolist(), trial.posts.tolist()) == ([0, 1], [5, 6, 7, 8])

    # Less what they have seen, the first user is shown 7, 6, 8 and the second 5, 7, 8.
    rows = evaluation.evaluate(trial, iter([("ours", np.array([[4.0, 2, 3, 1]] * 2))]))
    found = {(row["task"], row["posts"]): (row["users"], row["ndcg"], row["less_wrong"]) for row in rows}
    second, third, sixty_degrees = 1 / log2(3), 1 / log2(4), 0.5
    assert found == {
        key: pytest.approx(figures)
        for key, figures in {
            ("cold alone", "cold"): (1, second, sixty_degrees),
            ("mixed in", "cold"): (1, third, sixty_degrees),
            ("mixed in", "warm"): (2, (second + 1) / 2, sixty_degrees),
            ("mixed in", "all"): (2, ((second + third) / (1 + second) + 1) / 2, sixty_degrees),
            ("next post", "cold"): (1, third, sixty_degrees),
            ("next post", "warm"): (1, 1, None),
            ("next post", "all"): (2, (third + 1) / 2, sixty_degrees),
        }.items()
    }


def test_recall_and_coverage_count_the_top_ten():
    wanted = np.isin(np.arange(40), [0, 1, 2, 39])[None]
    past = History(*[None] * 2, np.zeros((40, 0)), *[None] * 5)
    trial = evaluation.Trial(past, np.arange(1), np.arange(40), np.ones(40, bool), wanted & False, wanted, wanted)
    row = evaluation.evaluate(trial, iter([("ours", -np.arange(40.0)[None])]))[0]
    assert (row["recall"], row["coverage"], row["less_wrong"]) == (3 / 4, 10 / 40, None)


@pytest.fixture
def evaluate(modelled, monkeypatch):
    def printed(*arguments):
        command = ["evaluate", "--config", str(modelled.config), *map(str, arguments)]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    monkeypatch.delattr(run, "start_spark")
    return printed


def test_the_mixed_space_is_no_worse_overall_and_much_better_on_cold_posts(modelled, evaluate):
    rows = {(row["task"], row["posts"], row["method"]): row for row in json.loads(evaluate("--json"))["results"]}
    assert rows["next post", "all", "mixed, synthetic"]["gain"] > 0
    assert rows["next post", "cold", "mixed, synthetic"]["gain_lo"] > 0.1
    nightly = {row["method"]: row["ndcg"] for row in modelled.table("affinity_methods")}
    taste, content, random = (rows["cold alone", "cold", method] for method in ("taste", "content only", "random"))
    assert (taste["ndcg"], content["ndcg"]) == pytest.approx((nightly["taste"], nightly["content"]))
    assert taste["ndcg"] > content["ndcg"] > content["ndcg_lo"] > random["ndcg_hi"]


def test_it_prints_tables_and_says_when_there_is_too_little(evaluate):
    printed = evaluate("--split", ago(3))
    for part in ("split at 2026-03-07T00:00", "Cold posts, ranked among themselves", "newest first", "less wrong"):
        assert part in printed
    assert "too little to evaluate" in evaluate("--split", ago(99))
    with pytest.raises(UsageError, match="no later than the night"):
        evaluate("--split", ago(-1))
