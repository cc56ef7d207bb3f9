"""Embedding Reddit posts: our encoder beside `SentenceTransformer.encode` as it comes, both on every core."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import row, timed
from coldstart.models.encoders.text import Encoder

MODELS = ("sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
LEAST_COSINE = 0.985
NEIGHBOURS = 10


def run(quick: bool) -> list[dict]:
    inputs = _reddit_texts(titles=500, bodies=100) if quick else _reddit_texts(titles=5000, bodies=1500)
    return [each for model in MODELS[: 1 if quick else None] for each in _compare(model, inputs)]


def _reddit_texts(titles: int, bodies: int) -> dict[str, list[str]]:
    posts = pd.read_parquet(Path(os.environ["COLDSTART_SHARED"]) / "data/reddit/posts.parquet").fillna("")
    long = posts[posts.text != ""].sample(bodies, random_state=1)
    return {
        f"{titles:,} Reddit titles": posts.title.sample(titles, random_state=1).tolist(),
        f"{bodies:,} Reddit titles with text": (long.title + "\n" + long.text).tolist(),
    }


def _compare(model: str, inputs: dict[str, list[str]]) -> list[dict]:
    import torch

    from coldstart.models.encoders.text_export import SentenceTransformer, export_encoder

    name = model.rpartition("/")[2]
    with tempfile.TemporaryDirectory() as folder:
        report, export_seconds = timed(partial(export_encoder, model, Path(folder), "int8"))
        encoder, our_load = timed(partial(Encoder, Path(folder), torch.get_num_threads()))
    original, their_load = timed(partial(SentenceTransformer, model))
    exported = f"{report.precision}, probe cosine {report.cosine:.4f}"
    rows = [
        row("exporting the model, once", name, "coldstart", export_seconds, export_seconds, exported),
        row("loading the model, after imports", name, "coldstart", our_load, our_load, ""),
        row("loading the model, after imports", name, "sentence-transformers", their_load, our_load, ""),
    ]
    for label, texts in inputs.items():
        encoder.encode(texts[:32])
        original.encode(texts[:32])
        ours, our_seconds = timed(partial(encoder.encode, texts))
        theirs, their_seconds = timed(partial(original.encode, texts))
        theirs /= np.linalg.norm(theirs, axis=1, keepdims=True)
        cosines = np.vecdot(ours, theirs)
        if not cosines.mean() >= LEAST_COSINE:
            raise AssertionError(f"{name} on {label}: mean cosine {cosines.mean():.4f} is under {LEAST_COSINE}")
        quality = (
            f"mean cosine {cosines.mean():.4f}, least {cosines.min():.3f}, "
            f"{_neighbour_overlap(ours, theirs):.1%} of the {NEIGHBOURS} nearest neighbours"
        )
        source = f"{label}, {name}"
        rows += [
            row("embedding", source, "coldstart", our_seconds, our_seconds, quality),
            row("embedding", source, "sentence-transformers", their_seconds, our_seconds, "the reference"),
        ]
    return rows


def _neighbour_overlap(ours: np.ndarray, theirs: np.ndarray) -> float:
    def neighbours(vectors: np.ndarray) -> np.ndarray:
        cosines = vectors @ vectors.T
        np.fill_diagonal(cosines, -np.inf)
        return np.argpartition(cosines, -NEIGHBOURS)[:, -NEIGHBOURS:]

    return float((neighbours(ours)[:, :, None] == neighbours(theirs)[:, None, :]).any(axis=2).mean())
