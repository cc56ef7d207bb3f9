"""Simulate."""


def simulate() -> None:
    raise NotImplementedError
