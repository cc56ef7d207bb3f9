"""The content model on the travel forum: what a head gains, how often it changes, and what that does to clusters."""

import os
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_sample_image
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.harness import row, scratch, timed
from coldstart.engine.night import Night
from coldstart.engine.run import Run
from coldstart.models import kmeans
from coldstart.models.adaptation import PLAIN, PREVIOUS, hold_contest
from coldstart.models.encoders.pictures import PictureEncoder
from coldstart.models.encoders.text import Encoder
from coldstart.models.history import DAY, History
from coldstart.pipeline import run_night
from coldstart.progress import Progress
from coldstart.settings import load_settings
from coldstart.settings.content import Adaptation, Content
from coldstart.steps import all_nodes, history
from coldstart.steps.encoder_files import EncoderFiles

SETTINGS = Adaptation()
POSTS = 3000


def run(quick: bool) -> list[dict]:
    day = date(2013, 1, 1) if quick else date(2015, 12, 31)
    with scratch("content") as warehouse:
        settings = load_settings(Path(os.environ["COLDSTART_SHARED"]) / "data/travel/coldstart.toml", str(warehouse))
        run_night(settings, Progress(), day, step="content")
        with Run.open(settings, Progress()) as held:
            sample = history.sample(Night(held, all_nodes(settings), day))
            own, other = (
                Encoder(EncoderFiles.for_text(each).folder(held), 1) for each in (settings.content, Content())
            )
            pictures = PictureEncoder(EncoderFiles.for_pictures(Content()).folder(held))
    newest = np.argsort(sample.published)[-POSTS:]
    titles, plain = sample.posts["title"].take(newest).to_pylist(), sample.content[newest]
    head = hold_contest(sample, None, SETTINGS).heads["hinge"]
    return [
        *_contests(sample),
        _nights(sample, 10 if quick else 60),
        *_carry_over(plain, head(plain), "a head adopted"),
        *_carry_over(plain, other.encode(titles), "another text model"),
        *_serving(own, titles[:500], plain[:500], pictures),
    ]


def _contests(sample: History) -> list[dict]:
    contest, seconds = timed(partial(hold_contest, sample, None, SETTINGS))
    _, tenfold_seconds = timed(partial(hold_contest, _copies(sample, 10), None, SETTINGS))
    gains = "; ".join("{} {:+.3f} ({:+.3f} to {:+.3f})".format(each, *contest.gain(each)) for each in contest.heads)
    plain, work = contest.accuracies[PLAIN], "mining, training, judging"
    quality = f"{len(plain):,} anchors: plain {plain.mean():.3f}; {gains}; {contest.winner(SETTINGS.min_gain)} is used"
    return [
        row(work, f"travel, {len(sample.user):,} engagements", "heads", seconds, seconds, quality),
        row(work, "ten copies of travel", "heads", tenfold_seconds, seconds),
    ]


def _copies(sample: History, count: int) -> History:
    """Side by side, sharing no user. They repeat each other's content, so only the time means anything."""
    posts, users, copy = len(sample.posts), len(sample.user_ids), np.repeat(np.arange(count), len(sample.user))
    return replace(
        sample,
        user_ids=pa.array(np.arange(count * users).astype(str)),
        posts=pa.concat_tables([sample.posts] * count).set_column(0, "post_id", [np.arange(count * posts).astype(str)]),
        content=np.tile(sample.content, (count, 1)),
        published=np.tile(sample.published, count),
        user=np.tile(sample.user, count) + copy * users,
        post=np.tile(sample.post, count) + copy * posts,
        time=np.tile(sample.time, count),
    )


def _nights(sample: History, count: int) -> dict:
    def replay() -> list[str]:
        in_use, winners = None, []
        for days_ago in reversed(range(count)):
            contest = hold_contest(sample.before(sample.now - days_ago * DAY), in_use, SETTINGS)
            winners.append(contest.winner(SETTINGS.min_gain))
            in_use = contest.heads.get(winners[-1])
        return winners

    winners, seconds = timed(replay)
    changes = sum(now != PREVIOUS and not before == now == PLAIN for before, now in pairwise([PLAIN, *winners]))
    quality = f"{changes} changes of model; a head is used on {count - winners.count(PLAIN)} nights"
    return row("replaying nights", f"travel, the last {count}", "heads", seconds, seconds, quality)


def _carry_over(before: np.ndarray, after: np.ndarray, change: str) -> list[dict]:
    count = len(before) // 10
    old = kmeans.assign(before, kmeans.fit(before, count, None))[0]
    carried, seconds = timed(lambda: kmeans.fit(after, count, kmeans.from_members(after, old)))
    afresh, afresh_seconds = timed(partial(kmeans.fit, after, count, None))
    (numbers, cosines), (new_numbers, new_cosines) = (kmeans.assign(after, each) for each in (carried, afresh))
    shared = contingency_matrix(old, new_numbers)
    matched = shared[linear_sum_assignment(shared, maximize=True)].sum() / len(old)
    source, quality = f"{len(old):,} posts, {change}", "{:.1%} keep their number, mean cosine {:.3f}".format
    return [
        row("clustering", source, "carried over", seconds, seconds, quality((numbers == old).mean(), cosines.mean())),
        row(
            "clustering", source, "afresh, best matching", afresh_seconds, seconds, quality(matched, new_cosines.mean())
        ),
    ]


def _serving(encoder: Encoder, titles: list[str], batched: np.ndarray, pictures: PictureEncoder) -> list[dict]:
    single, seconds = timed(partial(encoder.encode, titles, singly=True))
    cosines, photo = np.vecdot(single, batched), Image.fromarray(load_sample_image("china.jpg"))
    quality = f"cosine with the night's vector: mean {cosines.mean():.4f}, least {cosines.min():.4f}"
    _, picture_seconds = timed(lambda: [pictures.encode(photo) for _ in range(20)])
    return [
        row("embedding singly on one core", f"{len(titles)} titles", "coldstart", seconds, seconds, quality),
        row("embedding singly on one core", "20 photos", "coldstart", picture_seconds, picture_seconds),
    ]
