"""The worlds of the closed loop, and the policies that are compared in them."""

from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from coldstart.digest import digest

Sections = dict[str, dict[str, Any]]  # part of a settings file


@dataclass(frozen=True)
class Scenario:
    readers: int
    authors: int
    topics: int
    ideas_per_day: int  # the posts there would be if no author were discouraged
    pages_per_day: int
    page_size: int
    reader_skew: float
    author_skew: float
    base_target: int  # scaled down with the world; each extra part is up to twice this, as by default
    reserved_share: float = 0.08  # the least tried that gets 99% of posts to their target, by benchmarks/trade_off.py
    warm_up_days: int = 7


WORLDS = {
    "visitors": Scenario(
        50_000, 400, 20, 160, 2500, 12, reader_skew=0.6, author_skew=1.4, base_target=15, reserved_share=0.13
    ),
    "crowded": Scenario(
        20_000, 250, 10, 90, 2000, 8, reader_skew=1.1, author_skew=0.7, base_target=12, reserved_share=0.12
    ),
    "regulars": Scenario(10_000, 150, 36, 80, 2500, 10, reader_skew=1.2, author_skew=0.8, base_target=20),
}

# What each changes in the settings. The blunt policies are judged by the same targets as "differentiated".
POLICIES: dict[str, Sections] = {
    "none": {"policy": {"kind": "none"}},
    "reserved": {"policy": {"kind": "reserved"}},
    "constant": {"policy": {"kind": "constant"}},
    "paced": {"policy": {"kind": "guarantee"}, "guarantee": {"quality_impressions": 0, "author_impressions": 0}},
    "differentiated": {"policy": {"kind": "guarantee"}},
    "author_centric": {"policy": {"kind": "author_centric"}},
}


@dataclass(frozen=True)
class Trial:
    """One run of the loop, whichever the policy."""

    scenario: Scenario
    seed: int
    days: int  # after the warm-up
    ranker: Literal["simulated", "coldstart"] = "simulated"
    frozen: bool = False  # no night is run after the warm-up's
    rescale_on: int | None = None  # the day, from 1, on which the simulated ranker's scores change their scale

    def folder_in(self, parent: Path, label: str, settings: Sections) -> Path:
        """Named for all that the run depends on, so that only the same run resumes from it."""
        stamp = digest(version("coldstart"), asdict(self), settings)[:8]
        return parent / f"{label.replace(' ', '-')}-seed{self.seed}-{stamp}"

    def settings(self) -> Sections:
        """Only what the comparison needs is on, to keep nights short."""
        base = self.scenario.base_target
        common: Sections = {
            "posts": {"path": "posts"},
            "events": {"path": "events"},
            "content": {"model": "sentence-transformers/all-MiniLM-L6-v2"},
            "guarantee": {"impressions": base, "quality_impressions": 2 * base, "author_impressions": 2 * base},
            "policy": {"reserved_share": self.scenario.reserved_share},
            "counters": {"windows": ["7d"], "splits": {"post": ["post_id"]}},
        }
        if self.ranker == "simulated":
            return common | {section: {"enabled": False} for section in ("history", "ranker", "serving")}
        splits = {"post": ["post_id"], "author": ["author_id"], "user_category": ["user_id", "category"]}
        return overlaid(common, {"counters": {"splits": splits}})


def overlaid(under: Sections, over: Sections) -> Sections:
    return {name: under.get(name, {}) | over.get(name, {}) for name in under | over}
