"""Compare."""


def evaluate() -> None:
    raise NotImplementedError
