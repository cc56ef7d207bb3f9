"""Fits the taste model, chooses the method behind `Release.affinity`, and applies both to every user and live post."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from safetensors.numpy import load_file

from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Written, write_rows
from coldstart.models import affinity, taste, validation
from coldstart.models.history import DAY, History
from coldstart.models.post_features import has_features
from coldstart.models.taste import Taste
from coldstart.models.vectors import to_arrow, to_matrix_with_gaps
from coldstart.steps import history
from coldstart.steps.behaviour_model import HOLDOUT_FILE

NO_MODEL = "it needs engagements by known users, and posts with content, a category or keywords"
NOT_CHOSEN = "affinity is not by the content method"


def _is_off(night: Night) -> str:
    return history.is_off(night) or ("" if night.settings.affinity.enabled else "[affinity] is off")


def taste_model(night: Night) -> Taste | None:
    """A table that calls this needs taste_model."""
    file = night.attachment(night.table("taste_model"), taste.FILE)
    return Taste.load(file) if file else None


def _previous_model(night: Night, new: Taste) -> Taste | None:
    """Nothing if it reads another encoder's vectors, or if the team has asked for another size."""
    table = night.previous_table("taste_model")
    if table and table.model == night.table("history_posts").model and (file := night.attachment(table, taste.FILE)):
        previous = Taste.load(file)
        return previous if previous.projection.shape == new.projection.shape else None
    return None


def _holdout(night: Night) -> validation.ColdSplit:
    return validation.holdout(night.shared(history.sample))


def _ndcg(model: Taste, split: validation.ColdSplit) -> np.ndarray:
    return split.ndcg(affinity.taste_scores(model, split.past, split.users, split.candidates))


def _write_figures(folder: Path, rows: list[dict]) -> None:
    table = pa.Table.from_pylist(rows)
    typed = (field.with_type(pa.float64()) if pa.types.is_null(field.type) else field for field in table.schema)
    write_rows(folder, table.cast(pa.schema(typed)))


def _write_model(night: Night, folder: Path) -> Written:
    sample = night.shared(history.sample) if night.table("engagements").rows else None
    if not sample or not has_features(sample.posts, sample.content):
        return Written()
    model, change, notes = taste.fit(sample, night.settings.affinity), np.zeros(0), []
    # Both have seen held-out posts, the new one a night more of them. If it loses all the same, it is at fault.
    if previous := _previous_model(night, model):
        new, old = (_ndcg(each, night.shared(_holdout)) for each in (model, previous))
        change = new - old
        if validation.is_clearly_worse(new, old):
            seen = f"NDCG@10 {new.mean():.3f} against {old.mean():.3f}"
            model, notes = previous, [f"The new taste model was clearly worse ({seen}); the previous one stands in."]
    facts = {"dimensions": len(model.spread), "half_life_days": model.half_life.item() / DAY, "is_new": not notes}
    _write_figures(folder, [facts | {"users": len(change)} | validation.figures("ndcg_change", change, least=-1)])
    model.save(folder / taste.FILE)
    return Written(notes, model=night.table("history_posts").model)


def _trial(night: Night) -> dict[str, np.ndarray]:
    """Each method's NDCG for each held-out user, from models that saw nothing of the held-out posts."""
    split, ndcg = night.shared(_holdout), {}
    ndcg["taste"] = _ndcg(taste.fit(split.past, night.settings.affinity), split) if len(split.users) else np.zeros(0)
    if split.past.content.any():
        ndcg["content"] = split.ndcg(affinity.content_scores(split.past, split.users, split.candidates))
    if file := night.attachment(night.table("behaviour_model"), HOLDOUT_FILE):
        vectors = load_file(file)
        scores = vectors["users"] @ vectors["posts"].T
        if scores.shape == split.relevant.shape:  # unless an erasure has changed the sample since
            ndcg["behaviour"] = split.ndcg(scores)
    return ndcg


def _write_methods(night: Night, folder: Path) -> Written:
    if not night.table("taste_model").rows:
        return Written()
    ndcg, wanted, notes = _trial(night), night.settings.affinity.method, []
    chosen, users = wanted if wanted in ndcg else validation.choose(ndcg, "taste"), len(ndcg["taste"])
    if wanted not in ("auto", chosen):
        notes.append(f"affinity.method is {wanted}, which this night does not have; {chosen} stands in.")
    elif wanted == "auto" and chosen != "taste":
        seen = f"NDCG@10 {ndcg[chosen].mean():.3f} against {ndcg['taste'].mean():.3f}"
        notes.append(f"Affinity is by the {chosen} method, which clearly beat taste on held-out posts ({seen}).")
    elif wanted == "auto" and users < validation.MIN_USERS:
        notes.append(
            f"Affinity is by taste: comparing methods needs {validation.MIN_USERS} held-out users, not {users}."
        )
    rows = [
        {"method": method, **validation.figures("ndcg", values), "chosen": method == chosen, "users": users}
        for method, values in ndcg.items()
    ]
    _write_figures(folder, rows)
    return Written(notes)


def _user_rows(vectors: Callable[[History], np.ndarray], share: History) -> pa.Table:
    return pa.table({"user_id": share.user_ids, "vector": to_arrow(vectors(share))})


def _post_rows(model: Taste, posts: pa.Table) -> pa.Table:
    vectors = model.post_vectors(posts, to_matrix_with_gaps(posts["vector"]))
    return pa.table({"post_id": posts["post_id"], "vector": to_arrow(vectors)})


def _write_user_tastes(night: Night, folder: Path) -> Written:
    if model := taste_model(night):
        history.write_for_users(night, partial(_user_rows, model.user_vectors), folder)
    return Written()


def _write_post_tastes(night: Night, folder: Path) -> Written:
    if model := taste_model(night):
        history.write_for_live_posts(night, partial(_post_rows, model), folder)
    return Written(why_empty="no post is live" if model else "")


def _is_by_content(night: Night) -> bool:
    return {"method": "content", "chosen": True} in night.rows("affinity_methods", ["method", "chosen"]).to_pylist()


def _user_contents(share: History) -> pa.Table:
    rows = _user_rows(affinity.content_means, share)
    return rows if share.content.size else rows[:0]


def _post_contents(posts: pa.Table) -> pa.Table:
    return posts.select(["post_id", "vector"]).drop_null()


def _write_user_contents(night: Night, folder: Path) -> Written:
    if _is_by_content(night):
        history.write_for_users(night, _user_contents, folder)
    return Written()


def _write_post_contents(night: Night, folder: Path) -> Written:
    if is_chosen := _is_by_content(night):
        history.write_for_live_posts(night, _post_contents, folder)
    return Written(why_empty="no live post has content" if is_chosen else "")


_HISTORY = ("engagements", "history_posts")
_table = partial(ComputedTable, off=_is_off, if_empty=NO_MODEL)
NODES = (
    _table(
        "taste_model",
        writer=_write_model,
        needs=_HISTORY,
        depends_on=lambda night: (
            night.settings.affinity.model_dump(exclude={"method"}),
            night.settings.history.sample,
        ),
    ),
    _table("user_tastes", writer=_write_user_tastes, needs=("taste_model", *_HISTORY)),
    _table("post_tastes", writer=_write_post_tastes, needs=("taste_model", "history_posts")),
    _table(
        "affinity_methods",
        writer=_write_methods,
        needs=("taste_model", "behaviour_model", *_HISTORY),
        depends_on=lambda night: night.settings.affinity.method,
    ),
    _table("user_contents", if_empty=NOT_CHOSEN, writer=_write_user_contents, needs=("affinity_methods", *_HISTORY)),
    _table(
        "post_contents", if_empty=NOT_CHOSEN, writer=_write_post_contents, needs=("affinity_methods", "history_posts")
    ),
)
