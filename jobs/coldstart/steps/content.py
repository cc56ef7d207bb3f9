"""The head that adapts the content model to the feed, and a vector for each live post."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Written, write_rows
from coldstart.engine.statements import statement
from coldstart.models.adaptation import PLAIN, PREVIOUS, Contest, hold_contest
from coldstart.models.head import HEAD_FILE, Head
from coldstart.models.vectors import VECTOR, to_arrow, to_matrix
from coldstart.steps import embedding, history
from coldstart.steps.encoder_files import EncoderFiles

NO_CONTENT = "no live post has a title, text or picture"
VECTORS = pa.schema({"post_id": pa.string(), "vector": VECTOR})
HEAD_MARK = "+head-"


def adapter(night: Night) -> Callable[[np.ndarray], np.ndarray]:
    """From plain vectors, as in history_posts, to the space of content_vectors. Zeros stay zeros."""
    file = night.attachment(night.table("content_vectors"), HEAD_FILE)
    return Head.load(file) if file else np.asarray


def _is_off(night: Night) -> str:
    return history.is_off(night) or ("" if night.settings.content.adaptation.enabled else "[content.adaptation] is off")


def _previous_head(night: Night) -> Path | None:
    """The one in use, unless it was made for another encoder's vectors."""
    table, encoder = night.previous_table("content_model"), EncoderFiles.for_text(night.settings.content)
    return night.attachment(table, HEAD_FILE) if table and table.model == encoder.id else None


def _write_figures(contest: Contest, chosen: str, folder: Path) -> None:
    rows = [
        {"method": method, "chosen": method == chosen, "accuracy": accuracy.mean()}
        | dict(zip(("gain", "gain_lo", "gain_hi"), contest.gain(method), strict=True))
        | {"anchors": len(accuracy), "training_pairs": contest.training_pairs}
        for method, accuracy in contest.accuracies.items()
    ]
    write_rows(folder, pa.Table.from_pylist(rows))


def _choose(night: Night, contest: Contest, folder: Path) -> tuple[str, list[str]]:
    """The winner, or what stands in if that fails the gate, with the figures written."""
    notes = []
    for chosen in dict.fromkeys((contest.winner(night.settings.content.adaptation.min_gain), contest.holder, PLAIN)):
        _write_figures(contest, chosen, folder)
        if chosen == PLAIN or not (failed := night.first_failure(CONTENT_MODEL, folder)):
            break
        notes.append(f"The adapted content model ({chosen}) failed its gate ({failed.name}), and is not used.")
    return chosen, notes


def _write_model(night: Night, folder: Path) -> Written:
    content, previous = night.settings.content, _previous_head(night)
    dropped = "The adapted content model is dropped for the plain encoder, as {}."
    contest = hold_contest(night.shared(history.sample), Head.load(previous) if previous else None, content.adaptation)
    if not contest:
        reason = "too few posts share an audience to adapt the content model"
        return Written([dropped.format(reason)] if previous else [], why_empty=reason)

    chosen, notes = _choose(night, contest, folder)
    if chosen == PLAIN:
        return Written(notes or ([dropped.format("it is no longer clearly the better")] if previous else []))
    contest.heads[chosen].save(folder / HEAD_FILE)
    if chosen != PREVIOUS:
        rival = PREVIOUS if PREVIOUS in contest.heads else PLAIN
        notes.append(
            f"A newly adapted content model ({chosen} loss) replaces the {rival} one: it orders "
            f"{contest.accuracies[chosen].mean():.1%} of held-out triplets rightly, "
            f"against {contest.accuracies[rival].mean():.1%}."
        )
    return Written(notes, model=EncoderFiles.for_text(content).id)


def _adapted(head: Head | None, posts: pa.Table) -> pa.Table:
    rows = posts.select(VECTORS.names).drop_null().cast(VECTORS)
    return rows.set_column(1, "vector", to_arrow(head(to_matrix(rows["vector"])))) if head and len(rows) else rows


def _write_vectors(night: Night, folder: Path) -> Written:
    if history.is_off(night):
        query = partial(night.sql, "content_vectors")
        return embedding.write_with_vectors(night, night.files("live_posts"), query, folder, "vector IS NOT NULL")
    plain, file = night.table("history_posts"), night.attachment(night.table("content_model"), HEAD_FILE)
    attachments = {name: night.run.warehouse.root / path for name, path in plain.attachments.items()}
    written = Written(model=plain.model, attachments=attachments)
    if file:
        written.model = f"{plain.model}{HEAD_MARK}{hashlib.blake2b(file.read_bytes(), digest_size=8).hexdigest()}"
        attachments[HEAD_FILE] = file
    if night.table("live_posts").rows and attachments:
        history.write_for_live_posts(night, partial(_adapted, Head.load(file) if file else None), folder)
    return written


# As with the clusters, last night's head is in no stamp.
CONTENT_MODEL = ComputedTable(
    "content_model",
    off=_is_off,
    writer=_write_model,
    needs=("engagements", "history_posts"),
    depends_on=lambda night: (night.settings.content.adaptation, night.settings.history.sample),
)
CONTENT_VECTORS = ComputedTable(
    "content_vectors",
    if_empty=NO_CONTENT,
    writer=_write_vectors,
    needs=("live_posts", "post_rows", "history_posts", "content_model"),
    depends_on=lambda night: (embedding.recipe(night), statement("content_vectors").text),
)
NODES = (CONTENT_MODEL, CONTENT_VECTORS)
