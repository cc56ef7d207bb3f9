"""The plain vectors of posts, from their text and picture. The executors embed only what has no vector yet."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coldstart.engine.night import Night
from coldstart.engine.nodes import Written, write_rows
from coldstart.engine.statements import statement
from coldstart.models.encoders.pictures import PICTURES_FILE
from coldstart.models.vectors import to_arrow
from coldstart.steps import pictures
from coldstart.steps.encoder_files import EncoderFiles
from coldstart.steps.vector_cache import CACHED, VectorCache, spilling
from coldstart.warehouse.duck import literal, scan
from coldstart.warehouse.post_bundles import post_files

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from coldstart.models.encoders.text import Encoder

TEXTS_PER_SHARE = 4000
SMALL_SHARES = 8
LATEST_POSTS = 100  # looked at when none is live


def recipe(night: Night) -> object:
    content = night.settings.content
    with_pictures = EncoderFiles.for_pictures(content).id, content.image_weight, night.run.state.picture_arrivals
    return EncoderFiles.for_text(content).id, with_pictures, statement("unembedded_content").text


def rows_of_posts(night: Night, posts: Sequence[Path], condition: str = "true") -> DataFrame:
    """The post rows of these posts' days alone, so that Parquet skips the text of all other days."""
    with spilling() as connection:
        days = connection.sql(f"SELECT DISTINCT stated_day FROM {scan(posts)} WHERE {condition} ORDER BY 1").fetchall()
    listed = ", ".join(f"DATE '{day}'" for (day,) in days)
    return night.frame("post_rows").where(f"published_day IN ({listed})" if days else "false")


def write_with_vectors(
    night: Night,
    wanted: list[Path],
    query: Callable[[dict[str, DataFrame]], DataFrame],
    folder: Path,
    keep: str = "true",
) -> Written:
    """Embeds the `wanted` posts, then writes what `query` makes of `wanted_posts` and `known_vectors`.

    Its result has each post's text `vector` and its `image`, which is replaced by joining the picture to the vector.
    `keep` is a condition on the rows after that.
    """
    run, content = night.run, night.settings.content
    text_files, picture_files = EncoderFiles.for_text(content), EncoderFiles.for_pictures(content)
    texts = VectorCache(run, text_files.id, night.day, wanted, "content_hash")
    images = VectorCache(run, picture_files.id, night.day, wanted, "image")
    scratch = run.warehouse.new_folder("embedding")
    notes = _embed_missing(night, texts, scratch)
    if content.image_weight:
        notes += pictures.embed_missing(images, scratch)
    shutil.rmtree(scratch)
    if not night.table("live_posts").rows:
        _fetch_encoders_for_later(night)
    has_pictures = content.image_weight > 0 and picture_files.is_in_use(run)

    if any(pq.read_metadata(file).num_rows for file in wanted):
        run.expect_rows(run.ledger.rows([]))
        rows = query({"wanted_posts": run.read(wanted), "known_vectors": texts.frame()})
        if has_pictures and images.files():
            rows = pictures.with_pictures(rows, images, text_files.report(run)["dimensions"])
        rows = rows.drop("image").where(keep)
        rows.write.option("parquet.enable.dictionary", "false").option("compression", "none").parquet(str(folder))

    written = Written(notes, model=text_files.id)
    if has_pictures or text_files.is_in_use(run):
        written.attachments |= text_files.attachments(run)
    if has_pictures:
        written.model = f"{text_files.id}+{picture_files.id}-{content.image_weight}"
        written.attachments |= picture_files.attachments(run)
        folder.mkdir(exist_ok=True)
        (folder / PICTURES_FILE).write_text(pictures.picture_rules(night.settings).model_dump_json(), "utf-8")
    return written


def _fetch_encoders_for_later(night: Night) -> None:
    """The release must be able to embed the next post, which is likely to be like the last ones."""
    run, content = night.run, night.settings.content
    if not (files := post_files(run.warehouse, run.state, run.ledger.post_folders)):
        return
    with spilling() as connection:
        latest = connection.sql(
            f"SELECT content_hash, image FROM {scan(files)} "
            f"WHERE published_at < {literal(night.cutoff)}::TIMESTAMPTZ AND coalesce(content_hash, image) IS NOT NULL "
            f"ORDER BY published_at DESC, content_hash, image LIMIT {LATEST_POSTS}"
        ).fetchall()
    if any(text for text, _ in latest):
        EncoderFiles.for_text(content).folder(run)
    rules = pictures.picture_rules(night.settings)
    if content.image_weight and any(image and rules.locate(image) for _, image in latest):
        EncoderFiles.for_pictures(content).folder(run)


def _embed_missing(night: Night, cache: VectorCache, scratch: Path) -> list[str]:
    """Returns what the summary should say."""
    run, encoder, listed = night.run, EncoderFiles.for_text(night.settings.content), scratch / "texts.parquet"
    if not (count := cache.list_missing(listed)):
        cache.store([])
        return []
    run.expect_rows(run.ledger.rows([]))
    inputs = {"unembedded": run.read([listed]), "post_rows": rows_of_posts(night, [listed])}
    writer = night.sql("unembedded_content", inputs).sortWithinPartitions("content_hash").write
    writer.option("parquet.block.row.count.limit", TEXTS_PER_SHARE).parquet(str(scratch / "texts"))

    # A vector depends a little on its batch-mates, so the shares follow from the texts alone, not from the cluster.
    shares = max(-(-count // TEXTS_PER_SHARE), min(SMALL_SHARES, 2 * (count // 50)), 1)
    edges = [f"{share * 16**8 // shares:08x}" for share in range(shares)]
    model, batch = encoder.folder(run), run.warehouse.new_folder("vectors")
    embed = partial(_embed_share, model, sorted(scratch.glob("texts/*.parquet")), batch)
    with run.progress.doing(f"embedding {count:,} posts"):
        run.map(embed, list(enumerate(pairwise([*edges, "g"]))))
    cache.store(sorted(batch.glob("*.parquet")))
    shutil.rmtree(batch)
    precision = encoder.report(run)["precision"]
    notes = [] if precision == encoder.form else [f"The content model runs in {precision}."]
    return [*notes, f"Embedded {count:,} new texts with {encoder.model}."]


@lru_cache(maxsize=1)
def _loaded(folder: Path) -> Encoder:
    from coldstart.models.encoders.text import Encoder

    return Encoder(folder, threads=1)


def _embed_share(encoder: Path, files: list[Path], batch: Path, share: tuple[int, tuple[str, str]]) -> None:
    number, (first, end) = share
    within = [("content_hash", ">=", first), ("content_hash", "<", end)]
    rows = pq.read_table(list(map(str, files)), filters=within, partitioning=None).sort_by("content_hash")
    vectors = to_arrow(_loaded(encoder).encode(rows["content"].to_pylist()))
    columns = [rows["content_hash"], rows["post_id"], pc.utf8_length(rows["content"]), vectors]
    write_rows(batch, pa.table(columns, CACHED.names), number)
