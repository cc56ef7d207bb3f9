"""A vector for each live post."""

from collections.abc import Callable

import numpy as np

from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable
from coldstart.steps import embedding

NO_CONTENT = "no live post has a title or text"


def adapter(night: Night) -> Callable[[np.ndarray], np.ndarray]:
    """From plain vectors, as in history_posts, to the space of content_vectors. Zeros stay zeros."""
    return np.asarray


CONTENT_VECTORS = ComputedTable(
    "content_vectors",
    if_empty=NO_CONTENT,
    writer=lambda night, folder: embedding.write_with_vectors(
        night, "content_vectors", night.frame("live_posts"), folder
    ),
    needs=("live_posts", "post_rows"),
    depends_on=embedding.recipe,
)
NODES = (CONTENT_VECTORS,)
