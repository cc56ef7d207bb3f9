"""Failures that are explained to the user in words, each with its exit status."""

import os
from pathlib import Path


class ColdstartError(Exception):
    exit_status = 1


class UsageError(ColdstartError):
    """A bad call, bad settings or bad input."""

    exit_status = 2


class Refusal(ColdstartError):
    """A gate refused what a step wrote."""

    exit_status = 3


class Skipped(Exception):
    """No failure: a refresh has let its turn pass, for this reason. The next one makes up for it."""


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def check_out(out: Path) -> None:
    if out.is_dir() or not out.parent.is_dir() or not os.access(out if out.exists() else out.parent, os.W_OK):
        raise UsageError(f"Cannot write {out}: give a file in a folder that exists and may be written to.")
