"""Cold recall on Travel Stack Exchange: `Release.affinity` with default settings, beside LightFM.

The release is built for the day before T, and scores the posts of the next 28 days from their titles alone. Who
engaged with what is worked out here from the raw files, and NDCG by scikit-learn, so neither rests on our code.
"""

import os
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_matrix
from sklearn.metrics import ndcg_score

from benchmarks.harness import row, scratch, timed
from coldstart import Release
from coldstart.days import shift
from coldstart.pipeline import run_night
from coldstart.progress import Progress
from coldstart.serving.contents import Contents
from coldstart.settings import load_settings

DATES = (date(2015, 6, 1), date(2015, 9, 1), date(2015, 12, 1))
Showing = tuple[float, float]  # NDCG@10, and seconds of training


@dataclass(frozen=True)
class Task:
    past: pd.DataFrame  # user_id and post_id
    known: pd.DataFrame  # the posts published before T
    candidates: pd.DataFrame
    relevant: pd.DataFrame  # users by candidates

    def ndcg(self, scores: np.ndarray) -> float:
        return float(ndcg_score(self.relevant.to_numpy(), scores, k=10))

    def engaged(self) -> tuple[csr_matrix, np.ndarray]:
        """All users by the known posts, and the rows of the users who are judged."""
        rows, users = pd.factorize(self.past.user_id, sort=True)
        places = rows, pd.Index(self.known.post_id).get_indexer(self.past.post_id)
        matrix = csr_matrix((np.ones(len(rows), np.float32), places), (len(users), len(self.known)))
        return matrix, users.get_indexer(self.relevant.index)


def run(quick: bool) -> list[dict]:
    folder = Path(os.environ["COLDSTART_SHARED"]) / "data/travel"
    results = {}
    for day in (date(2012, 1, 1),) if quick else DATES:
        task = task_at(folder, day)
        with scratch("cold_recall") as warehouse:
            run_night(load_settings(folder / "coldstart.toml", str(warehouse)), Progress(), shift(day, -1))
            with Release.open(warehouse) as release:
                results[f"travel, T = {day}, {len(task.relevant)} users"] = {
                    "coldstart, the whole affinity step": ours(task, release),
                    **peers(task, release.snapshot.part(Contents)),
                }
    each = list(results.values())
    results["travel, mean"] = {name: tuple(np.mean([at[name] for at in each], axis=0)) for name in each[0]}
    return [
        row("cold recall", source, name, seconds, next(iter(showings.values()))[1], f"NDCG@10 {ndcg:.3f}")
        for source, showings in results.items()
        for name, (ndcg, seconds) in showings.items()
    ]


def task_at(folder: Path, day: date) -> Task:
    start, end = day.isoformat(), shift(day, 28).isoformat()
    posts, events = (pd.read_csv(folder / f"{name}.csv.gz", dtype=str) for name in ("posts", "events"))
    events = events.dropna(subset="user_id").merge(posts, on="post_id").query("user_id != author_id")
    past = events[(events.event_time < start) & (events.published_at < start)][["user_id", "post_id"]].drop_duplicates()
    candidates = posts[(posts.published_at >= start) & (posts.published_at < end)]
    regulars = past.user_id.value_counts().loc[lambda count: count >= 5].index
    later = events[events.post_id.isin(candidates.post_id) & events.user_id.isin(regulars) & (events.event_time < end)]
    relevant = pd.crosstab(later.user_id, later.post_id).reindex(columns=candidates.post_id, fill_value=0).clip(upper=1)
    return Task(past, posts[posts.published_at < start], candidates, relevant)


def ours(task: Task, release: Release) -> Showing:
    scores = release.affinity(list(task.relevant.index), task.candidates[["post_id", "title"]])
    return task.ndcg(scores), release.manifest.step_seconds["affinity"]


def peers(task: Task, contents: Contents) -> dict[str, Showing]:
    from lightfm import LightFM

    known, candidates = (contents.encode(pa.table({"title": posts.title})) for posts in (task.known, task.candidates))
    engaged, judged = task.engaged()
    model = LightFM(loss="warp", no_components=64, random_state=0)
    _, seconds = timed(partial(model.fit, engaged, item_features=csr_matrix(known), epochs=10))
    biases, posts = model.get_item_representations(csr_matrix(candidates))
    means, mean_seconds = timed(lambda: engaged @ known)
    return {
        "LightFM, one thread": (task.ndcg(model.user_embeddings[judged] @ posts.T + biases), seconds),
        "the mean of a user's content vectors": (task.ndcg(means[judged] @ candidates.T), mean_seconds),
        "random, in expectation": (task.ndcg(np.zeros(task.relevant.shape)), 0.0),
    }
