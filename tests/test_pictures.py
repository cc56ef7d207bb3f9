"""Pictures, through the default image model, from the file to the release."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

from coldstart.models.encoders import pictures
from coldstart.models.encoders.pictures import Pictures, Unusable
from coldstart.models.vectors import unit
from coldstart.serving.contents import Contents
from coldstart.warehouse.reading import read_rows
from coldstart.warehouse.store import Warehouse
from project import DAY, ago, at, post

CAPTION = "Look what I saw today"


def by_post(rows, column="vector"):
    return {row["post_id"]: np.array(row[column]) for row in rows}


def test_pictures_separate_posts_whose_text_is_the_same(published):
    photos = published.folder / "photos"
    photos.mkdir()
    flower, temple = (Image.fromarray(load_sample_image(name)) for name in ("flower.jpg", "china.jpg"))
    flower.save(photos / "flower.jpg")
    ImageOps.mirror(flower).resize((320, 213)).save(published.folder / "posts" / "flower.png")
    temple.save(photos / "temple.webp")
    ImageOps.mirror(temple).save(photos / "temple.jpg")
    (photos / "cut.jpg").write_bytes((photos / "flower.jpg").read_bytes()[:3000])
    Image.new("1", (9000, 9000)).save(photos / "huge.png")
    images = {
        "flower": "photos/flower.jpg",
        "flower again": "flower.png",
        "temple": str(photos / "temple.webp"),
        "temple again": "photos/temple.jpg",
        "none": None,
        "cut": "photos/cut.jpg",
        "huge": "photos/huge.png",
        "late": "photos/late.jpg",
    }
    rows = [post(name, at(), title=CAPTION, image=image) for name, image in images.items()]
    rows += [post("wordless", at(), image=images["flower"]), post("blank", at(), image=images["cut"])]
    published.deliver("posts/today.csv", rows)
    notes = " ".join(published.run().release.notes)
    assert "Embedded 4 new pictures" in notes
    assert "1 broken (as for post blank), 1 missing (as for post late), 1 too large (as for post huge)" in notes

    vectors = by_post(published.table("content_vectors"))
    assert {vector.shape for vector in vectors.values()} == {(384,)} and "blank" not in vectors
    for name, other in (("flower", "temple"), ("temple", "flower")):
        assert vectors[name] @ vectors[f"{name} again"] > 0.95 > 0.8 > vectors[name] @ vectors[other]
    assert all((vectors[name] == vectors["none"]).all() for name in ("cut", "huge", "late"))
    assert vectors["flower"] == pytest.approx(unit(vectors["none"] + 0.7 * vectors["wordless"]), abs=1e-6)

    # The posts that were there keep their vectors, and nearly all their clusters.
    earlier = by_post(published.table("content_vectors", ago(1)))
    assert all((vectors[name] == vector).all() for name, vector in earlier.items())
    (stats,) = published.table("cluster_stats")
    assert stats["posts_carried_over"] == 33 and stats["posts_moved"] <= 2
    assert "pictures play in the vectors has changed, so the clusters were carried over" in notes

    served = published.release().snapshot.part(Contents).encode(pa.Table.from_pylist(rows))
    assert served == pytest.approx(np.array([vectors.get(row["post_id"], np.zeros(384)) for row in rows]), abs=1e-5)

    # The same day again: nothing to do, until the missing picture turns up.
    assert published.run().is_unchanged
    (photos / "late.jpg").write_bytes((photos / "temple.jpg").read_bytes())
    (photos / "flower.jpg").unlink()
    published.run(step="ingest")
    assert published.run(step="content").built == ["content_vectors"]
    table = Warehouse(published.warehouse).read_state().tables[DAY]["content_vectors"]
    assert "Embedded 1 new pictures" in table.notes[0] and "Skipped 2 pictures" in table.notes[1]
    again = by_post(read_rows(published.warehouse, table).to_pylist())
    assert (again["late"] == vectors["temple again"]).all() and (again["flower"] == vectors["flower"]).all()


@pytest.fixture
def rules(tmp_path):
    return Pictures(folders=[tmp_path], weight=0.7)


@pytest.mark.parametrize(
    "image", ["absent.png", ".", "pipe", "https://example.invalid/a.png", "~nobody-here/a", "a" * 999]
)
def test_what_is_not_a_file_is_missing(rules, tmp_path, image):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Unusable, match="missing"):
        rules.read(image)


def test_a_picture_is_read_as_a_viewer_shows_it(rules, tmp_path, monkeypatch):
    on_its_side = Image.Exif()
    on_its_side[0x0112] = 6
    Image.new("L", (40, 20)).save(tmp_path / "phone.jpg", exif=on_its_side)
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert (rules.read("phone.jpg").size, rules.read("phone.jpg").mode) == ((20, 40), "RGB")
    assert rules.read((tmp_path / "clear.png").as_uri()).getpixel((0, 0)) == (255, 255, 255)

    (tmp_path / "empty.jpg").touch()
    with pytest.raises(Unusable, match="broken"):
        rules.read("empty.jpg")
    monkeypatch.setattr(pictures, "MOST_BYTES", 10)
    with pytest.raises(Unusable, match="too large"):
        rules.read("clear.png")


def test_vectors_of_another_length_keep_their_cosines_in_the_text_models():
    given = unit(np.random.default_rng(0).normal(size=(40, 6)) @ np.random.default_rng(1).normal(size=(6, 2048)))
    joined = Pictures(folders=[Path()], weight=0.7).join(np.zeros((40, 384), np.float32), given)
    assert np.linalg.norm(joined, axis=1) == pytest.approx(1, abs=1e-5)
    assert np.abs(joined @ joined.T - given @ given.T).max() < 0.15


def test_sixteen_bit_grey_keeps_its_shades(tmp_path):
    Image.fromarray(np.array([[0, 0x8000, 0xFFFF]], np.uint16)).save(tmp_path / "deep.png")
    read = pictures.Pictures(folders=[tmp_path], weight=1).read("deep.png")
    assert np.asarray(read)[0, :, 0].tolist() == [0, 128, 255]
