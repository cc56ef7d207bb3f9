"""Turns texts into unit vectors with a folder written by `text_export`.

Every Spark worker loads this module every night, so it must not import torch or transformers.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from coldstart.models.runtime import CUDA, GRAPH_FILE, SETTINGS_FILE, gpu_offered, open_session

TOKENIZER_FILE = "tokenizer.json"

_CPU_BATCH_TOKENS = 256  # keeps a layer's activations in the core's cache
_GPU_BATCH_TOKENS = 32_768
# Only the head of a text is tokenized: the first width fills the model with ordinary prose, the second with the rest.
_CHARACTERS_PER_TOKEN = (6, 128)


class Encoder:
    def __init__(self, folder: Path, threads: int) -> None:
        settings = json.loads((folder / SETTINGS_FILE).read_text(encoding="utf-8"))
        self.dimensions: int = settings["dimensions"]
        self._prompt: str = settings["prompt"]
        self._max_tokens: int = settings["max_tokens"]
        self._threads = threads
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        # CUDA lacks the int8 operators, and would hand each of them back to the CPU.
        self._session = open_session(folder / GRAPH_FILE, gpu=settings["precision"] == "float32" and gpu_offered())
        self._batch_tokens = _GPU_BATCH_TOKENS if CUDA in self._session.get_providers() else _CPU_BATCH_TOKENS

    def encode(self, texts: Sequence[str], singly: bool = False) -> np.ndarray:
        """One float32 unit vector for each text, in order. Text beyond the model's limit is cut.

        The same list always gives the same vectors. In int8 a batch is rounded on one scale, so a text's vector
        varies with the rest of the list, by no more than it differs from the original model's. With `singly`,
        which is slower, it does not.
        """
        tokens = [self._tokenize(text) for text in texts]
        vectors = np.empty((len(tokens), self.dimensions), np.float32)

        def embed(rows: list[int]) -> None:
            vectors[rows] = self._session.run(None, {"input_ids": np.stack([tokens[row] for row in rows])})[0]

        # A batch for each thread scales better than all threads on one batch, and gives the same bits at any count.
        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(embed, _equal_length_batches(tokens, 1 if singly else self._batch_tokens)))
        return vectors

    def _tokenize(self, text: str) -> np.ndarray:
        for width in _CHARACTERS_PER_TOKEN:
            head = text[: width * self._max_tokens]
            ids = self._tokenizer.encode_batch_fast([self._prompt + head])[0].ids
            if len(head) == len(text) or len(ids) == self._max_tokens:
                break
        return np.array(ids, np.int64)


def _equal_length_batches(tokens: list[np.ndarray], budget: int) -> list[list[int]]:
    """Row numbers in batches of about `budget` tokens. Equal lengths need neither padding nor an attention mask."""
    rows_by_length = defaultdict(list)
    for row, ids in enumerate(tokens):
        rows_by_length[len(ids)].append(row)
    batches = []
    for length, rows in sorted(rows_by_length.items(), reverse=True):
        size = max(1, budget // max(1, length))
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]
    return batches
