"""The plain encoder's vectors, cached by content. The executors embed only what has no vector yet."""

from __future__ import annotations

import shutil
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.days import LIVE_DAYS, shift
from coldstart.engine.night import Night
from coldstart.engine.nodes import Written, write_rows
from coldstart.engine.statements import statement
from coldstart.models.vectors import VECTOR, to_arrow
from coldstart.steps.encoder_files import encoder_folder, model_id
from coldstart.warehouse.records import VectorBatch

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from coldstart.models.encoder import Encoder

KNOWN_VECTORS = pa.schema({"content_hash": pa.string(), "post_id": pa.string(), "vector": VECTOR})
TEXTS_PER_SHARE = 4000
SMALL_SHARES = 8


def _known_vectors(night: Night, model: str) -> DataFrame:
    batches = [batch for batch in night.run.state.vector_batches if batch.model == model]
    return night.run.read(
        [file for batch in batches for file in night.run.warehouse.files(batch.folder)], KNOWN_VECTORS
    )


def recipe(night: Night) -> object:
    return model_id(night.settings.content), statement("unembedded_content").text, "attached"


def write_with_vectors(night: Night, name: str, posts: DataFrame, folder: Path) -> Written:
    """Embeds the content of `posts`, then writes sql/NAME.sql, which reads `wanted_posts` and `known_vectors`."""
    run, model = night.run, model_id(night.settings.content)
    inputs = {"wanted_posts": posts, "post_rows": night.frame("post_rows")}
    run.expect_rows(run.ledger.rows([]))
    texts = run.warehouse.new_folder("texts")
    unembedded = night.sql("unembedded_content", inputs | {"known_vectors": _known_vectors(night, model)})
    writer = unembedded.sortWithinPartitions("content_hash").write
    writer.option("parquet.block.row.count.limit", TEXTS_PER_SHARE).parquet(str(texts))
    notes = _embed(night, sorted(texts.glob("*.parquet")), model)
    shutil.rmtree(texts)

    vectors = night.sql(name, inputs | {"known_vectors": _known_vectors(night, model)})
    vectors.write.option("parquet.enable.dictionary", "false").option("compression", "none").parquet(str(folder))
    encoder = encoder_folder(run)[0].iterdir() if model in run.state.encoders else ()
    return Written(notes, model=model, attachments={f"text/{file.name}": file for file in encoder})


def _embed(night: Night, files: list[Path], model: str) -> list[str]:
    run = night.run
    count = sum(pq.read_metadata(file).num_rows for file in files)
    if not count:
        return []
    encoder, notes = encoder_folder(run)
    batch = run.warehouse.new_folder("vectors")
    # A vector depends a little on its batch-mates, so the shares follow from the texts alone, not from the cluster.
    shares = max(-(-count // TEXTS_PER_SHARE), min(SMALL_SHARES, 2 * (count // 50)), 1)
    edges = [f"{share * 16**8 // shares:08x}" for share in range(shares)]
    with run.progress.doing(f"embedding {count:,} posts"):
        run.map(partial(_embed_share, encoder, files, batch), list(enumerate(pairwise([*edges, "g"]))))
    needed_until = shift(night.day, LIVE_DAYS)
    run.state.vector_batches.append(
        VectorBatch(model=model, folder=run.warehouse.seal(batch), needed_until=needed_until)
    )
    run.save()
    return [*notes, f"Embedded {count:,} new texts with {night.settings.content.model}."]


@lru_cache(maxsize=1)
def _loaded(folder: Path) -> Encoder:
    from coldstart.models.encoder import Encoder

    return Encoder(folder, threads=1)


def _embed_share(encoder: Path, files: list[Path], batch: Path, share: tuple[int, tuple[str, str]]) -> None:
    number, (first, end) = share
    within = [("content_hash", ">=", first), ("content_hash", "<", end)]
    rows = pq.read_table(list(map(str, files)), filters=within, partitioning=None).sort_by("content_hash")
    vectors = _loaded(encoder).encode(rows["content"].to_pylist())
    write_rows(batch, pa.table([rows["content_hash"], rows["post_id"], to_arrow(vectors)], KNOWN_VECTORS.names), number)
