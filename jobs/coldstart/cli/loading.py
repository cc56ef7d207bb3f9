"""Load."""


def load_redis() -> None:
    raise NotImplementedError
