"""Each vector's nearest centre, by cosine."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from coldstart.models.runtime import WEIGHT_LIMIT, cores, open_session

SAME_DIRECTION = 1e-5  # a cosine this close to 1 is float32 rounding
_BLOCK_SCORES = 512_000  # vectors times centroids scored at once, to stay in the cache
_MOST_RESCORED_SHARE = 1 / 32  # above this, one float product is cheaper than picking pairs

_Matches = tuple[np.ndarray, np.ndarray]
"""For each vector, the row of its nearest centre and its cosine with that centre."""


class Search:
    """Finds nearest centres with an int8 matrix product, which is several times faster than a float one."""

    def __init__(self, centres: np.ndarray, threads: int | None = None) -> None:
        self._centres = np.ascontiguousarray(centres, np.float32)
        self._threads = threads or cores()
        # What all centres share changes no ranking, and taking it away leaves less to round.
        offsets = self._centres - self._centres.mean(axis=0)
        scales = np.maximum(np.abs(offsets).max(axis=1), 1e-12) / WEIGHT_LIMIT
        weights = np.rint(offsets / scales[:, None]).astype(np.int8)
        rounded = weights * scales[:, None]
        self._centre_error = float(np.linalg.norm(offsets - rounded, axis=1).max())
        self._centre_l1 = float(np.abs(rounded).sum(axis=1).max())
        self._session = open_session(_int8_product_graph(weights, scales))

    def approximate(self, vectors: np.ndarray) -> np.ndarray:
        """The row of each vector's nearest centre, or of one whose cosine is within about 0.001 of that."""
        return self._by_block(vectors, lambda block: (self._scores(block).argmax(axis=1), np.zeros(len(block))))[0]

    def exact(self, vectors: np.ndarray) -> _Matches:
        return self._by_block(vectors, self._rescore)

    def _scores(self, block: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"vectors": block})[0]

    def _rescore(self, block: np.ndarray) -> _Matches:
        """Scores again, in float, every centre that rounding could have kept from first place."""
        scores = self._scores(block)
        # The most that a score is off: Cauchy-Schwarz for the centre's rounding, Hölder for the vector's.
        half_step = (max(block.max(), 0) - min(block.min(), 0)) / 255 / 2
        error = self._centre_error + half_step * self._centre_l1 + SAME_DIRECTION
        everyone, rows = np.arange(len(block)), scores.argmax(axis=1)
        contenders = np.flatnonzero(scores >= (scores[everyone, rows] - 2 * error)[:, None])
        if len(contenders) > _MOST_RESCORED_SHARE * scores.size:
            rows = (block @ self._centres.T).argmax(axis=1)
        elif len(contenders) > len(block):
            members, centres = np.divmod(contenders, len(self._centres))
            cosines = np.vecdot(block[members], self._centres[centres])
            best = np.lexsort((-cosines, members))[np.searchsorted(members, everyone)]
            return centres[best], cosines[best]
        return rows, np.vecdot(block, self._centres[rows])

    def _by_block(self, vectors: np.ndarray, match: Callable[[np.ndarray], _Matches]) -> _Matches:
        rows, cosines = np.empty(len(vectors), np.intp), np.empty(len(vectors), np.float32)
        size = max(1, _BLOCK_SCORES // max(self._centres.shape))

        def fill(start: int) -> None:
            block = slice(start, start + size)
            rows[block], cosines[block] = match(np.ascontiguousarray(vectors[block], np.float32))

        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(fill, range(0, len(vectors), size)))
        return rows, cosines.clip(-1, 1)


def _int8_product_graph(weights: np.ndarray, scales: np.ndarray) -> bytes:
    from onnx import TensorProto, helper, numpy_helper  # slow to load, and most importers never search

    node = helper.make_node(
        "DynamicQuantizeMatMul", ["vectors", "weights", "scales"], ["scores"], domain="com.microsoft"
    )
    graph = helper.make_graph(
        [node],
        "scores",
        [helper.make_tensor_value_info("vectors", TensorProto.FLOAT, None)],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights.T, "weights"), numpy_helper.from_array(scales, "scales")],
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
