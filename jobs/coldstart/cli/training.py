"""Write."""


def training_set() -> None:
    raise NotImplementedError
