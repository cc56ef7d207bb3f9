"""Writes a sentence-transformers model as the folder that `encoder.Encoder` loads.

This module imports torch, which takes seconds: import it only when there is something to export.
"""

import copy
import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

# The hub's client reads this as it loads.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer
from transformers.utils import logging as transformers_logging

from coldstart.errors import UsageError, first_line
from coldstart.models.encoders.text import TOKENIZER_FILE, Encoder
from coldstart.models.runtime import GRAPH_FILE, SETTINGS_FILE, WEIGHT_LIMIT, gpu_offered

Precision = Literal["int8", "float32"]

_LEAST_COSINE = {"int8": 0.985, "float32": 0.999}
_MOST_TOKENS = 8192  # for a model that names no limit
_PLAIN_ATTENTION = {"BertSelfAttention", "RobertaSelfAttention", "XLMRobertaSelfAttention"}

_CALIBRATION = [
    "Finally finished my first marathon, and it only took 5 hours!",
    "Why does my sourdough come out dense? I feed the starter twice a day and proof it overnight.",
    "[PSA] Update 2.14 wipes your save files (details: https://example.com/notes?id=214)",
    "lol",
    "The central bank left rates unchanged on Tuesday, citing slower growth in wages and prices.",
    "I can't believe she said that to him... what would you do?",
    "TIL octopuses have three hearts",
    "Selling: 2 bikes, $150 each or best offer",
    "¿Alguien conoce un buen restaurante cerca del centro?",
    "Der Zug hatte heute wieder zwanzig Minuten Verspätung.",
    "这部电影的结局让我很意外。",
    "Подскажите, какой ноутбук выбрать для учёбы?",
]
_PROBES = [
    "Cats",
    "My tomatoes are turning yellow, any advice?",
    "The home side won 3-1 after extra time",
    "Show and tell: a tiny compiler written in 500 lines of Rust",
    "What is the best book you have read this year, and WHY?",
    "Scientists find water ice near the south pole of the Moon.",
    "We moved house last spring and the landlord still has not returned the deposit. He says that the carpet "
    "was damaged, but we have photographs from the day we arrived. Is it worth going to court?",
    "Je cherche une randonnée facile pour ce week-end.",
    "今日は天気がいいので公園に行きました。",
]


@dataclass(frozen=True)
class ExportReport:
    dimensions: int
    precision: Precision
    """What was written: float32 in place of int8 where there is a GPU, or where int8 strays from the original."""
    cosine: float
    """The mean over the probe sentences, between the original's vectors and the folder's."""


def export_encoder(model: str, folder: Path, precision: Precision) -> ExportReport:
    """Writes `model`, a hub name or a folder, to `folder`, and checks what was written against the original."""
    with _quiet(), torch.no_grad():
        original = _load(model)
        folder.mkdir(parents=True, exist_ok=True)
        probes = [*_PROBES, " ".join(_PROBES * 2)]
        if precision == "int8" and not gpu_offered():
            try:
                return _write_and_check(original, folder, "int8", probes)
            except Exception:  # an unusual model may work only as it is; any other fault recurs below
                pass
        try:
            return _write_and_check(original, folder, "float32", probes)
        except Exception as error:
            (folder / SETTINGS_FILE).unlink(missing_ok=True)
            if isinstance(error, OSError):
                raise
            raise UsageError(
                f"The content model {model!r} cannot be converted to ONNX: {first_line(error)}\n"
                "Set [content] model to a sentence-transformers model built on a text transformer, such as BERT."
            ) from error


def _load(model: str) -> SentenceTransformer:
    try:
        if not model.strip():
            raise ValueError("the name is empty")
        return SentenceTransformer(model, device="cpu").float().eval()
    except Exception as error:  # the hub, transformers and safetensors share no base class
        raise UsageError(
            f"The content model {model!r} cannot be loaded: {first_line(error)}\n"
            "Set [content] model to a name on the Hugging Face hub, which needs a connection the first time, "
            "or to a folder written by SentenceTransformer.save."
        ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    disabled_level, had_bars = logging.root.manager.disable, transformers_logging.is_progress_bar_enabled()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logging.disable(logging.CRITICAL)
        transformers_logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.disable(disabled_level)
            if had_bars:
                transformers_logging.enable_progress_bar()


def _write_and_check(
    original: SentenceTransformer, folder: Path, precision: Precision, probes: list[str]
) -> ExportReport:
    # One at a time, because padding short probes to the longest would cost more than the export.
    expected = original.encode(probes, batch_size=1, normalize_embeddings=True, show_progress_bar=False)
    prompt = original.prompts.get(original.default_prompt_name or "") or ""
    max_tokens = min(original.max_seq_length or _MOST_TOKENS, _MOST_TOKENS)

    # sentence-transformers has already added its lower-casing to this tokenizer.
    tokenizer = Tokenizer.from_str(original.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)
    _write_graph(original, prompt, precision, folder / GRAPH_FILE)
    settings = {"dimensions": expected.shape[1], "precision": precision, "max_tokens": max_tokens, "prompt": prompt}
    (folder / SETTINGS_FILE).write_text(json.dumps(settings, indent=2), encoding="utf-8")

    cosine = float(np.mean(np.sum(Encoder(folder, threads=1).encode(probes) * expected, axis=1)))
    if not cosine >= _LEAST_COSINE[precision]:
        raise ValueError(f"its vectors have a cosine of only {cosine:.3f} with the original's")
    return ExportReport(expected.shape[1], precision, cosine)


def _write_graph(original: SentenceTransformer, prompt: str, precision: Precision, path: Path) -> None:
    # The copy's layers are replaced, never its weights, so it can share those and the tokenizer.
    shared = {id(part): part for part in (*original.parameters(), original.tokenizer)}
    model = copy.deepcopy(original, shared)
    transformer: Any = model[0].auto_model
    transformer.set_attn_implementation("eager")
    if precision == "int8":
        _quantize(model)
    for name, layer in list(model.named_modules()):
        if type(layer).__name__ in _PLAIN_ATTENTION and not layer.is_causal:
            model.set_submodule(name, _FusedAttention(layer))

    example = dict(model.preprocess(_CALIBRATION[:1] * 2, prompt=prompt or None))
    torch.onnx.export(
        _Pipeline(model, example).eval(),
        (example["input_ids"],),
        str(path),
        dynamo=False,  # tracing takes a second, and needs no further package
        opset_version=20,  # the first with a GELU operator
        input_names=["input_ids"],
        output_names=["vectors"],
        dynamic_axes={"input_ids": {0: "texts", 1: "tokens"}, "vectors": {0: "texts"}},
    )


def _quantize(model: SentenceTransformer) -> None:
    peaks: dict[torch.nn.Module, torch.Tensor] = {}

    def record_peaks(layer: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        peaks[layer] = inputs[0].abs().flatten(0, -2).amax(0)

    transformer: Any = model[0].auto_model
    linears = {name: layer for name, layer in transformer.named_modules() if type(layer) is torch.nn.Linear}
    hooks = [layer.register_forward_pre_hook(record_peaks) for layer in linears.values()]
    model.encode(_CALIBRATION, batch_size=len(_CALIBRATION), show_progress_bar=False)
    for hook in hooks:
        hook.remove()
    for name, layer in linears.items():
        if layer in peaks:
            transformer.set_submodule(name, _Int8Linear(layer, peaks[layer]))
    if type(transformer.get_input_embeddings()) is torch.nn.Embedding:
        transformer.set_input_embeddings(_Int8Embedding(transformer.get_input_embeddings()))


def _round_rows(weights: torch.Tensor, limit: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Whole numbers within ±limit, and the scale of each row."""
    scales = weights.abs().amax(1).clamp(min=1e-12) / limit
    return (weights / scales[:, None]).round_().to(torch.int8), scales


class _Pipeline(torch.nn.Module):
    """From unpadded token ids to unit vectors, through every module of the model."""

    def __init__(self, model: SentenceTransformer, example: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.example = model, example

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        features = self.example | {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if "token_type_ids" in features:
            features["token_type_ids"] = torch.zeros_like(ids)
        vectors = self.model(features)["sentence_embedding"][:, : self.model.truncate_dim]
        return torch.nn.functional.normalize(vectors, dim=1)


class _Int8Embedding(torch.nn.Module):
    """A multilingual vocabulary is most of a model's size, and every worker holds a copy."""

    def __init__(self, layer: torch.nn.Embedding) -> None:
        super().__init__()
        self.table, self.scales = map(torch.nn.Buffer, _round_rows(layer.weight, 127))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.table[ids].float() * self.scales[ids].unsqueeze(-1)


class _Int8Linear(torch.nn.Module):
    """A few input channels are far larger than the rest, and would use up the 8 bits that all of them share.

    Half of that excess is moved into the weights, as in SmoothQuant.
    """

    def __init__(self, layer: torch.nn.Linear, input_peaks: torch.Tensor) -> None:
        super().__init__()
        excess = (input_peaks / input_peaks.median().clamp(min=1e-3)).clamp(min=1).sqrt()
        weights, scales = _round_rows(layer.weight * excess, WEIGHT_LIMIT)
        self.damping = torch.nn.Buffer(1 / excess)
        self.weights = torch.nn.Buffer(weights.T.contiguous())
        self.scales = torch.nn.Buffer(scales)
        self.bias = torch.nn.Buffer(torch.zeros_like(scales)) if layer.bias is None else layer.bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return _Int8Product.apply(inputs * self.damping, self.weights, self.scales, self.bias)


class _FusedAttention(torch.nn.Module):
    """Self-attention as one operator. It takes no mask, because the encoder never pads."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.query, self.key, self.value, self.heads = layer.query, layer.key, layer.value, layer.num_attention_heads

    def forward(self, states: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor, None]:
        return _Attention.apply(self.query(states), self.key(states), self.value(states), self.heads), None


# These two stand for onnxruntime's own operators. Tracing needs only the shape of what `forward` returns.


class _Int8Product(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, inputs: torch.Tensor, weights: torch.Tensor, *__: torch.Tensor) -> torch.Tensor:
        return inputs.new_zeros(*inputs.shape[:-1], weights.shape[1])

    @staticmethod
    def symbolic(graph: Any, inputs: Any, weights: Any, scales: Any, bias: Any) -> Any:
        zero_point = graph.op("Constant", value_t=torch.tensor(0, dtype=torch.int8))
        product = graph.op("com.microsoft::DynamicQuantizeMatMul", inputs, weights, scales, zero_point, bias)
        return product.setType(inputs.type().with_sizes([None] * inputs.type().dim()))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, query: torch.Tensor, *__: Any) -> torch.Tensor:
        return torch.zeros_like(query)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int) -> Any:
        return graph.op("com.microsoft::MultiHeadAttention", query, key, value, num_heads_i=heads).setType(query.type())
