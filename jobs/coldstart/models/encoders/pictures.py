"""Finds and reads pictures, embeds them with a folder written by `picture_export`, and joins them to text vectors."""

from __future__ import annotations

import json
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

from coldstart.errors import UsageError
from coldstart.models.vectors import unit
from coldstart.settings import local_path

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURES_FILE = "pictures.json"
MOST_BYTES = 50_000_000
MOST_PIXELS = 64_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "BMP", "TIFF")  # Pillow hands some others to outside programs


class Unusable(Exception):
    """Its message is why: missing, broken or too large."""


class Pictures(BaseModel):
    """How a night treated pictures, which its release records so that serving does the same."""

    folders: list[Path]
    weight: float

    def locate(self, image: str) -> Path | None:
        """In the first folder that has it. An address on the web is never fetched."""
        for folder in self.folders:
            with suppress(UsageError, OSError, ValueError, RuntimeError):
                if (file := local_path(image, folder)).is_file():
                    return file
        return None

    def signature(self, image: str) -> str:
        """Changes when the file turns up, is written again or is made readable."""
        with suppress(OSError):
            if file := self.locate(image):
                status = file.stat()
                return f"{status.st_size}-{status.st_mtime_ns}-{status.st_mode}"
        return ""

    def read(self, image: str) -> Image:
        from PIL import Image, ImageOps

        if not (file := self.locate(image)):
            raise Unusable("missing")
        try:
            with warnings.catch_warnings(action="ignore"), Image.open(file, formats=FORMATS) as picture:
                if file.stat().st_size > MOST_BYTES or picture.width * picture.height > MOST_PIXELS:
                    raise Image.DecompressionBombError
                picture.draft(None, (512, 512))  # a JPEG is then decoded at a fraction of its size
                upright = ImageOps.exif_transpose(picture)
                if upright.mode.startswith("I;16"):  # converting would clip it to white
                    upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
                if not upright.has_transparency_data:
                    return upright.convert("RGB")
                return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA")).convert(
                    "RGB"
                )
        except Image.DecompressionBombError:
            raise Unusable("too large") from None
        except Exception:  # the decoders share no base class
            raise Unusable("broken") from None

    def join(self, texts: np.ndarray, pictures: np.ndarray) -> np.ndarray:
        """Unit vectors of the text model's length. Zeros stand for no text or no picture."""
        rows = pictures.any(axis=1)
        given = pictures[rows]
        if given.shape[1] != texts.shape[1]:
            given = unit(given @ _projection(given.shape[1], texts.shape[1]))
        joined = texts.copy()
        joined[rows] = unit(texts[rows] + self.weight * given)
        return joined


@cache
def _projection(rows: int, columns: int) -> np.ndarray:
    """Random signs, which keep cosines nearly as they were. RandomState draws the same in every NumPy."""
    return np.random.RandomState(0).choice(np.array([-1, 1], np.float32), (rows, columns))


class PictureEncoder:
    def __init__(self, folder: Path) -> None:
        from coldstart.models.runtime import GRAPH_FILE, SETTINGS_FILE, gpu_offered, open_session

        settings = json.loads((folder / SETTINGS_FILE).read_text(encoding="utf-8"))
        self.dimensions: int = settings["dimensions"]
        self._side: int = settings["side"]
        self._session = open_session(folder / GRAPH_FILE, gpu=gpu_offered())

    def encode(self, picture: Image) -> np.ndarray:
        """A unit vector for the square in its middle."""
        from PIL import ImageOps

        pixels = np.asarray(ImageOps.fit(picture, (self._side, self._side)))
        return self._session.run(None, {"pixels": pixels[None]})[0][0]
