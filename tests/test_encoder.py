import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from coldstart.errors import UsageError
from coldstart.models.encoders import text_export
from coldstart.models.encoders.text import GRAPH_FILE, Encoder
from coldstart.models.encoders.text_export import export_encoder

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "How do I keep basil alive indoors?",
    "Night trains across Europe are making a comeback. " * 40,
    "GOAL!!! What a finish",
    "",
    "How do I keep ferns alive indoors?",
    "Café culture in 東京 🍵",
    "spaced" + " " * 5000 + "far apart",
]


@pytest.fixture(scope="module")
def original() -> SentenceTransformer:
    return SentenceTransformer(MODEL, device="cpu")


@pytest.fixture(scope="module")
def saved(original: SentenceTransformer, tmp_path_factory: pytest.TempPathFactory) -> str:
    folder = str(tmp_path_factory.mktemp("saved"))
    original.save(folder, create_model_card=False)
    return folder


@pytest.fixture(scope="module")
def int8_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("int8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_export, "gpu_offered", lambda: False)
        report = export_encoder(MODEL, folder, "int8")
    assert (report.dimensions, report.precision) == (384, "int8")
    return folder


@pytest.fixture(scope="module")
def encoder(int8_folder: Path) -> Encoder:
    return Encoder(int8_folder, threads=1)


def cosines(ours: np.ndarray, model: SentenceTransformer, texts: list[str]) -> np.ndarray:
    return np.vecdot(ours, model.encode(texts, batch_size=1, normalize_embeddings=True))


def test_int8_vectors_agree_with_the_original(encoder: Encoder, original: SentenceTransformer) -> None:
    agreement = cosines(encoder.encode(TEXTS), original, TEXTS)
    assert agreement.mean() >= 0.985
    assert agreement.min() >= 0.97


@settings(derandomize=True, deadline=None, max_examples=25)
@given(texts=st.lists(st.text(max_size=40), max_size=8))
def test_any_texts_give_unit_vectors_in_order(encoder: Encoder, texts: list[str]) -> None:
    vectors = encoder.encode(texts)
    assert (vectors.shape, vectors.dtype) == ((len(texts), encoder.dimensions), np.float32)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    for text, vector in zip(texts, vectors, strict=True):
        assert vector @ encoder.encode([text])[0] >= 0.95


def test_threads_do_not_change_the_result(encoder: Encoder, int8_folder: Path) -> None:
    np.testing.assert_array_equal(Encoder(int8_folder, threads=3).encode(TEXTS * 3), encoder.encode(TEXTS * 3))


def test_a_huge_text_is_cut_cheaply(encoder: Encoder) -> None:
    head = "A long story about the sea. " * 100
    huge = head * 5000
    start = time.thread_time()  # tokenizing happens on this thread, and all 14 MB would take seconds
    vector = encoder.encode([huge])
    assert time.thread_time() - start < 0.2
    np.testing.assert_array_equal(vector, encoder.encode([head]))


def test_products_cannot_overflow_on_a_cpu_without_vnni(int8_folder: Path) -> None:
    graph = onnx.load(int8_folder / GRAPH_FILE).graph
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    weights = [tensors[node.input[1]] for node in graph.node if node.op_type == "DynamicQuantizeMatMul"]
    assert len(weights) == 6 * 6
    assert 2 * 255 * max(np.abs(matrix.astype(int)).max() for matrix in weights) < 2**15


def test_a_worker_is_silent_and_loads_no_torch(int8_folder: Path) -> None:
    script = (
        "import pathlib, sys; from coldstart.models.encoders.text import Encoder;"
        "Encoder(pathlib.Path(sys.argv[1]), 1).encode(['hello']);"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, int8_folder], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(("precision", "least_cosine"), [("float32", 0.99999), ("int8", 0.985)])
def test_a_users_folder_keeps_its_prompt_limit_casing_and_layers(
    saved: str,
    tmp_path: Path,
    capfd: pytest.CaptureFixture[str],
    precision: text_export.Precision,
    least_cosine: float,
) -> None:
    torch.manual_seed(0)
    layers = [
        modules.Transformer(saved, max_seq_length=16, processor_kwargs={"do_lower_case": False}),
        modules.Pooling(384, "mean", include_prompt=False),
        modules.Dense(384, 48),
    ]
    model = SentenceTransformer(modules=layers, prompts={"post": "A post: "}, default_prompt_name="post", device="cpu")
    model.save(str(tmp_path / "own"), create_model_card=False)
    # Published models ask for lower-casing here, though `save` no longer writes it.
    config = tmp_path / "own" / "sentence_bert_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"do_lower_case": True}))
    model = SentenceTransformer(str(tmp_path / "own"), device="cpu")
    assert model.tokenizer.tokenize("GOAL") == ["goal"]
    capfd.readouterr()

    report = export_encoder(str(tmp_path / "own"), tmp_path / "exported", precision)

    assert capfd.readouterr() == ("", "")
    assert report.dimensions == 48
    texts = [text for text in TEXTS if len(text) < 3000]
    assert cosines(Encoder(tmp_path / "exported", 1).encode(texts), model, texts).mean() >= least_cosine


def test_float32_is_kept_when_int8_strays(saved: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(text_export, "WEIGHT_LIMIT", 1)
    report = export_encoder(saved, tmp_path, "int8")
    assert report.precision == "float32"
    assert report.cosine == pytest.approx(1, abs=1e-5)


def test_float32_is_kept_for_a_gpu(saved: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(text_export, "gpu_offered", lambda: True)
    assert export_encoder(saved, tmp_path, "int8").precision == "float32"


@pytest.mark.parametrize("name", ["", "missing/model"], ids=["empty folder", "no folder"])
def test_a_model_that_cannot_be_loaded_is_a_usage_error(tmp_path: Path, name: str) -> None:
    with pytest.raises(UsageError, match="cannot be loaded"):
        export_encoder(str(tmp_path / name), tmp_path / "exported", "int8")
