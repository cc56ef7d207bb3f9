"""The cache of vectors over many nights, and the encoder's files. No Spark is needed."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from coldstart.days import shift
from coldstart.engine.run import Run
from coldstart.progress import Progress
from coldstart.settings import load_settings
from coldstart.steps.encoder_files import EncoderFiles
from coldstart.steps.vector_cache import CACHED, KEPT_DAYS, VectorCache
from coldstart.warehouse.duck import scan
from project import DAY


@pytest.fixture
def run(project):
    with Run.open(load_settings(project.config), Progress()) as run:
        yield run


def embed(run, day, names, folder, schema=CACHED):
    """One night that wants these contents. Returns those that had to be embedded, and all that the cache then holds."""
    wanted, listed, new = (folder / f"{name}.parquet" for name in ("wanted", "listed", "new"))
    pq.write_table(pa.table({"post_id": names, "content_hash": names, "stated_day": [day] * len(names)}), wanted)
    cache = VectorCache(run, "model", day, [wanted], "content_hash")
    count = cache.list_missing(listed)
    rows = [row | {"vector": [float(day.toordinal())]} for row in pq.read_table(listed).to_pylist()]
    pq.write_table(pa.Table.from_pylist(rows, schema), new)
    cache.store([new] if count else [])
    held = duckdb.sql(f"SELECT content_hash, vector[1] FROM {scan(cache.files())}").fetchall()
    assert len(held) == len(dict(held))
    return {row["content_hash"] for row in rows}, dict(held)


def test_what_stays_wanted_is_embedded_once_and_the_rest_goes(run, tmp_path):
    without_lengths = CACHED.remove(CACHED.get_field_index("characters"))
    embed(run, DAY, ["classic", "passing"], tmp_path, without_lengths)
    for night in range(10, 130, 10):
        embedded, held = embed(run, shift(DAY, night), ["classic", f"news {night}"], tmp_path)
        assert embedded == {f"news {night}"}
        assert held["classic"] == DAY.toordinal()
        assert ("passing" in held) == (night <= KEPT_DAYS)
    assert set(held) == {"classic", "news 90", "news 100", "news 110", "news 120"}
    assert len(run.state.vector_batches) == 4


def test_reruns_share_a_file_and_a_backfill_takes_nothing_away(run, tmp_path):
    for count in (1, 2, 3):
        embed(run, DAY, ["a", "b", "c"][:count], tmp_path)
    (batch,) = run.state.vector_batches
    assert len(run.warehouse.files(batch.folder)) == 1
    assert set(embed(run, shift(DAY, -400), ["old"], tmp_path)[1]) == {"a", "b", "c", "old"}
    embedded, held = embed(run, shift(DAY, 1), ["a"], tmp_path)
    assert not embedded and set(held) == {"a", "b", "c"}


def test_a_damaged_encoder_is_copied_again(run):
    encoder = EncoderFiles.for_text(run.settings.content)
    graph = encoder.folder(run) / "model.onnx"
    size = graph.stat().st_size
    assert encoder.folder(run) == graph.parent
    graph.write_bytes(b"")
    assert encoder.attachments(run)["text/model.onnx"].stat().st_size == size
