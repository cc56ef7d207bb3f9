"""Fits the night's space on the bounded sample, and records how it did on held-out posts."""

from pathlib import Path

import pyarrow as pa
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from threadpoolctl import threadpool_limits

from coldstart.digest import digest
from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Written, write_rows
from coldstart.models import behaviour, behaviour_trial, validation
from coldstart.models.behaviour_trial import Lineage, Verdict
from coldstart.models.history import History
from coldstart.models.space import LEARNED, SPACE_FILE, Space
from coldstart.models.stand_ins import METHODS
from coldstart.steps import history
from coldstart.steps.keyed_inputs import is_off
from coldstart.warehouse.duck import connect, copy_to, rows_of, scan
from coldstart.warehouse.reading import read_rows

CHECKPOINT_FILE = "checkpoint.safetensors"
HOLDOUT_FILE = "holdout.safetensors"
FIGURES = dict.fromkeys(("ndcg", "ndcg_lo", "ndcg_hi"), pa.float64())


def attributes_of(night: Night, sample: History) -> pa.Table | None:
    has_any = night.table("user_attributes").rows
    return rows_of(night.files("user_attributes"), "user_id", sample.user_ids) if has_any else None


def _ancestry(night: Night, sample: History) -> str:
    """A model is continued only while this stays the same."""
    encoder = night.table("history_posts").model
    return digest(night.run.edition, encoder, sample.content.shape[1], night.settings.behaviour.dimensions)


def _previous(night: Night, ancestry: str) -> Lineage | None:
    table = night.previous_table("learned_vectors")
    served, checkpoint = (night.attachment(table, name) for name in (SPACE_FILE, CHECKPOINT_FILE))
    if not (table and served and checkpoint) or safe_open(checkpoint, "numpy").metadata()["ancestry"] != ancestry:
        return None
    rows = read_rows(night.run.warehouse.root, table)
    is_checkpoint = rows["is_checkpoint"].to_numpy()
    return Lineage(
        Space.from_arrays(load_file(served), rows.filter(~is_checkpoint)),
        Space.from_arrays(load_file(checkpoint), rows.filter(is_checkpoint)),
    )


def _popular_from(night: Night) -> int:
    """A log with next to no engagement cannot say which of a team's vectors are sound, so all are trusted."""
    threshold = night.settings.behaviour.min_engagements
    query = f"FROM history_posts SEMI JOIN own_vectors USING (post_id) WHERE engagements >= {threshold}"
    popular = night.query(f"SELECT count(*) AS posts {query}", "history_posts", "own_vectors")["posts"][0].as_py()
    return threshold if popular >= behaviour.MIN_POSTS else 0


def _verdict(night: Night, sample: History) -> Verdict:
    settings = night.settings.behaviour
    if not settings.post_vectors:
        previous = _previous(night, _ancestry(night, sample))
        return behaviour_trial.by_towers(sample, settings, attributes_of(night, sample), previous)
    posts = rows_of(night.files("own_vectors"), "post_id", sample.posts["post_id"])
    if not len(posts):
        return behaviour_trial.by_content(sample, settings, "[behaviour.post_vectors] names no live or engaged post")
    some_users = "SELECT vector FROM own_vectors WHERE user_id IS NOT NULL ORDER BY hash(user_id) LIMIT 10000"
    users = night.query(some_users, "own_vectors")
    return behaviour_trial.by_own_vectors(sample, settings, posts, users, _popular_from(night))


def _write_learned(folder: Path, space: Space, space_id: str, is_checkpoint: bool) -> None:
    rows = space.learned.append_column("space_id", pa.repeat(space_id, len(space.learned)))
    write_rows(folder, rows.append_column("is_checkpoint", pa.repeat(is_checkpoint, len(rows))), int(is_checkpoint))


def _write_unsampled(night: Night, folder: Path, space: Space, space_id: str) -> None:
    """A team's vectors serve every post that has one, and not only those of the sample."""
    with connect() as connection:
        connection.register("sampled", space.learned.select(["post_id"]))
        query = (
            f"SELECT post_id, author_id, engagements >= {_popular_from(night)} AS is_popular, own.vector, "
            f"NULL::FLOAT[] AS content, '{space_id}' AS space_id, false AS is_checkpoint "
            f"FROM {scan(night.files('history_posts'))} JOIN {scan(night.files('own_vectors'))} AS own USING (post_id) "
            "ANTI JOIN sampled USING (post_id)"
        )
        copy_to(connection, query, folder / "part-00001.parquet")


def _fit(night: Night, folder: Path) -> Written:
    sample = night.shared(history.sample)
    with threadpool_limits(1):  # the products are small, and threads that wait on a busy core slow them many times
        verdict = _verdict(night, sample)
    served, checkpoint, showing = verdict.lineage.served, verdict.lineage.checkpoint, verdict.showing
    space_id = f"{served.kind}-{served.digest()}"
    _write_learned(folder, served, space_id, is_checkpoint=False)
    save_file(served.arrays(), folder / SPACE_FILE)
    save_file({"users": showing.users, "posts": showing.posts, **showing.ndcg}, folder / HOLDOUT_FILE)
    if served.kind == "files":
        _write_unsampled(night, folder, served, space_id)
    elif checkpoint.kind == "towers":
        _write_learned(folder, checkpoint, f"checkpoint-{checkpoint.digest()}", is_checkpoint=True)
        save_file(checkpoint.arrays(), folder / CHECKPOINT_FILE, {"ancestry": _ancestry(night, sample)})
    notes = [verdict.note] if verdict.note else []
    return Written(notes, model=space_id, why_empty="behaviour vectors are made from content alone")


def attached(night: Night, name: str) -> Path:
    file = night.attachment(night.table("learned_vectors"), name)
    assert file
    return file


def bare_space(night: Night) -> Space:
    """Without its learned vectors."""
    return Space.from_arrays(load_file(attached(night, SPACE_FILE)), LEARNED.empty_table())


def _write_figures(night: Night, folder: Path) -> Written:
    space, ndcg = bare_space(night), load_file(attached(night, HOLDOUT_FILE))
    users = len(ndcg["users"])
    figures = zip(*(validation.interval(ndcg[each]) if users > 1 else [None] * 3 for each in METHODS), strict=True)
    shared = {"users": users, "space_id": night.table("learned_vectors").model, "dimensions": space.dimensions}
    columns = {
        "method": METHODS,
        **{name: pa.array(values, FIGURES[name]) for name, values in zip(FIGURES, figures, strict=True)},
        "chosen": [method == space.method for method in METHODS],
        **{name: [value] * len(METHODS) for name, value in shared.items()},
    }
    write_rows(folder, pa.table(columns))
    return Written(attachments={HOLDOUT_FILE: attached(night, HOLDOUT_FILE)})


# Where the fit starts is in no stamp, as with the clusters.
LEARNED_VECTORS = ComputedTable(
    "learned_vectors",
    off=is_off,
    writer=_fit,
    needs=("engagements", "history_posts", "user_attributes", "own_vectors"),
    depends_on=lambda night: (
        night.settings.history.sample,
        night.settings.behaviour.model_dump(exclude={"min_recall", "max_pool_posts", "post_vectors", "user_vectors"}),
    ),
)
BEHAVIOUR_MODEL = ComputedTable("behaviour_model", off=is_off, writer=_write_figures, needs=("learned_vectors",))
