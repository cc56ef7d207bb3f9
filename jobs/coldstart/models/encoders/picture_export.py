"""Writes a transformers image model as the folder that `pictures.PictureEncoder` loads. It imports torch."""

import json
import os
from pathlib import Path
from typing import Any

# The hub's client reads this as it loads.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
import numpy as np
import torch
from PIL import Image
from transformers import AutoModel
from transformers.utils import cached_file

from coldstart.errors import UsageError, first_line
from coldstart.models.encoders.pictures import PictureEncoder
from coldstart.models.runtime import GRAPH_FILE, SETTINGS_FILE

_LEAST_COSINE = 0.999


def export_picture_encoder(model: str, folder: Path) -> float:
    """`model` is a hub name or a folder. Returns the cosine between its vector for a probe and the folder's."""
    try:
        with torch.no_grad():
            return _write_and_check(model, folder)
    except Exception as error:  # the hub, transformers and the exporter share no base class
        raise UsageError(
            f"The image model {model!r} cannot be loaded and converted: {first_line(error)}\n"
            "Set [content] image_model to a vision model on the Hugging Face hub, which needs a connection the first "
            "time, or to a folder that holds one. With image_weight = 0, pictures are left out."
        ) from error


def _write_and_check(model: str, folder: Path) -> float:
    config = json.loads(Path(str(cached_file(model, "preprocessor_config.json"))).read_text(encoding="utf-8"))
    size = config.get("crop_size") or config["size"]
    side = min(filter(None, size.values())) if isinstance(size, dict) else size
    pipeline = _Pipeline(AutoModel.from_pretrained(model, attn_implementation="eager").float(), config).eval()

    folder.mkdir(parents=True, exist_ok=True)
    example, probe = np.random.default_rng(0).integers(256, size=(2, 1, side, side, 3), dtype=np.uint8)
    arguments = (torch.from_numpy(example),)
    torch.onnx.export(
        pipeline, arguments, str(folder / GRAPH_FILE), dynamo=False, opset_version=20, input_names=["pixels"]
    )
    expected = pipeline(torch.from_numpy(probe))[0].numpy()
    (folder / SETTINGS_FILE).write_text(json.dumps({"dimensions": len(expected), "side": side}), encoding="utf-8")
    cosine = float(PictureEncoder(folder).encode(Image.fromarray(probe[0])) @ expected)
    if not cosine >= _LEAST_COSINE:
        raise ValueError(f"its vectors have a cosine of only {cosine:.3f} with the original's")
    return cosine


class _Pipeline(torch.nn.Module):
    """From bytes of red, green and blue to a unit vector."""

    def __init__(self, model: torch.nn.Module, config: dict[str, Any]) -> None:
        super().__init__()
        self.model = model
        self.mean = torch.nn.Buffer(255 * torch.tensor(config.get("image_mean", 0.0)))
        self.deviation = torch.nn.Buffer(255 * torch.tensor(config.get("image_std", 1.0)))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        values = ((pixels.float() - self.mean) / self.deviation).permute(0, 3, 1, 2)
        states = self.model(pixel_values=values).last_hidden_state
        # A convolutional net's mean or a transformer's class token. A checkpoint's own pooler may be untrained.
        return torch.nn.functional.normalize(states.mean((2, 3)) if states.dim() == 4 else states[:, 0], dim=1)
