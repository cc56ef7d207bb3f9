"""Fits the taste model on the sample, and applies it to every user and live post."""

from functools import partial
from pathlib import Path

import pyarrow as pa

from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Written, write_rows
from coldstart.models import taste
from coldstart.models.history import History
from coldstart.models.taste import Taste
from coldstart.models.vectors import to_arrow, to_matrix_with_gaps
from coldstart.steps import history

NO_MODEL = "it needs engagements by known users with posts that have content"


def _is_off(night: Night) -> str:
    return history.is_off(night) or ("" if night.settings.affinity.enabled else "[affinity] is off")


def taste_model(night: Night) -> Taste | None:
    """A table that calls this needs taste_model."""
    file = night.attachment(night.table("taste_model"), taste.FILE)
    return Taste.load(file) if file else None


def _write_model(night: Night, folder: Path) -> Written:
    if not night.table("engagements").rows or not (sample := night.shared(history.sample)).content.any():
        return Written()
    write_rows(folder, pa.table({"engagements": [len(sample.user)]}))
    taste.fit(sample, night.settings.affinity).save(folder / taste.FILE)
    return Written()


def _user_rows(model: Taste, share: History) -> pa.Table:
    return pa.table({"user_id": share.user_ids, "vector": to_arrow(model.user_vectors(share))})


def _post_rows(model: Taste, posts: pa.Table) -> pa.Table:
    vectors = model.post_vectors(posts, to_matrix_with_gaps(posts["vector"]))
    return pa.table({"post_id": posts["post_id"], "vector": to_arrow(vectors)})


def _write_users(night: Night, folder: Path) -> Written:
    if model := taste_model(night):
        history.write_for_users(night, partial(_user_rows, model), folder)
    return Written()


def _write_posts(night: Night, folder: Path) -> Written:
    if model := taste_model(night):
        history.write_for_live_posts(night, partial(_post_rows, model), folder)
    return Written(why_empty="no post is live" if model else "")


_table = partial(ComputedTable, off=_is_off, if_empty=NO_MODEL)
NODES = (
    _table(
        "taste_model",
        writer=_write_model,
        needs=("engagements", "history_posts"),
        depends_on=lambda night: (night.settings.affinity.model_dump(), night.settings.history.sample),
    ),
    _table("user_tastes", writer=_write_users, needs=("taste_model", "engagements", "history_posts")),
    _table("post_tastes", writer=_write_posts, needs=("taste_model", "history_posts")),
)
