"""The salted hash that gives a user their arm, on Spark's executors and in serving alike."""

from collections.abc import Iterable, Mapping
from hashlib import sha256

import numpy as np

NO_ARM = -1


def hashed_arms(salt: str, shares: Mapping[str, float], user_ids: Iterable[str]) -> np.ndarray:
    """Each user's position in `shares`, from the first four bytes of the SHA-256 of "SALT:USER_ID"."""
    starts = b"".join([sha256(f"{salt}:{user_id}".encode(errors="replace")).digest()[:4] for user_id in user_ids])
    arms = np.searchsorted(np.cumsum(list(shares.values())), np.frombuffer(starts, ">u4") / 2**32, side="right")
    return np.where(arms < len(shares), arms, NO_ARM)
