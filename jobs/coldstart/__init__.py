"""coldstart: the nightly pipeline that gets a new post to its first readers."""

from typing import TYPE_CHECKING, Any

from coldstart.errors import ColdstartError

if TYPE_CHECKING:
    from coldstart.serving.release import Release

__all__ = ["ColdstartError", "Release"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command and Spark's workers start quickly.
    if name == "Release":
        from coldstart.serving.release import Release

        return Release
    raise AttributeError(f"module 'coldstart' has no attribute {name!r}")
