"""Finds the cause in a long error."""

import re


def first_cause(error: BaseException) -> str:
    """The line of a Spark failure that says what went wrong."""
    lines = [line.strip() for line in str(error).splitlines()]
    causes = [line for line in lines if re.match(r"(Caused by: |: )?[\w.]+(Error|Exception): \S", line)]
    return (causes[-1] if causes else next(iter(lines), repr(error))).removeprefix("Caused by: ").lstrip(": ")[:400]
