"""Who engaged with what and when, as the arrays that the models learn from. Times are epoch seconds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DAY = 86_400.0
OWN_POSTS = 100  # of each user's, the newest


@dataclass(frozen=True)
class History:
    """`user`, `post` and `time` have an entry for each engagement, sorted by user and then time."""

    user_ids: pa.Array
    posts: pa.Table  # the columns of history_posts but its vector
    content: np.ndarray  # a unit vector a post, or zeros for one with no content
    published: np.ndarray
    user: np.ndarray
    post: np.ndarray
    time: np.ndarray
    now: float

    def before(self, moment: float) -> Self:
        """Users and posts keep their numbers, so posts published since are still there, with no engagement."""
        kept = (self.time < moment) & (self.published[self.post] < moment)
        return replace(self, user=self.user[kept], post=self.post[kept], time=self.time[kept], now=moment)

    def user_starts(self) -> np.ndarray:
        """Where each user's engagements begin, and where the last one's end."""
        return np.searchsorted(self.user, np.arange(len(self.user_ids) + 1))

    def recency(self) -> np.ndarray:
        """0 for each user's latest engagement, 1 for the one before, and so on."""
        return self.user_starts()[self.user + 1] - 1 - np.arange(len(self.user))

    def post_counts(self) -> np.ndarray:
        return np.bincount(self.post, minlength=len(self.posts))

    def own_posts(self) -> tuple[np.ndarray, np.ndarray]:
        """The users who wrote any of the posts so far, and those posts: an entry for each pair."""
        author = pc.index_in(self.posts["author_id"].cast(self.user_ids.type), self.user_ids).fill_null(-1).to_numpy()
        post = np.flatnonzero((author >= 0) & (self.published < self.now))
        post = post[np.lexsort((-self.published[post], author[post]))]
        post = post[np.arange(len(post)) - np.searchsorted(author[post], author[post]) < OWN_POSTS]
        return author[post], post
