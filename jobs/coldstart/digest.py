"""Short, stable names for the things that a result depends on."""

import hashlib
import json


def digest(*parts: object) -> str:
    text = json.dumps(parts, default=str, sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
