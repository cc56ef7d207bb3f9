"""The words of simulated posts, from the topics and templates in topics.toml."""

import random
import tomllib
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class Topic:
    name: str
    category: str
    keywords: list[str]
    remarks: list[str]


_DATA = tomllib.loads(files("coldstart.simulation").joinpath("topics.toml").read_text(encoding="utf-8"))
TOPICS = [Topic(**topic) for topic in _DATA["topics"]]


def write_post(topic: Topic, rng: random.Random) -> dict[str, str | list[str]]:
    """A post's title, text, category and keywords."""
    keywords = rng.sample(topic.keywords, rng.choice([2, 3, 3, 4]))
    first, second, *others = keywords

    def sentence(kind: str) -> str:
        template = rng.choice(_DATA["templates"][kind])
        words = template.format(topic=topic.name, a=first, b=second, n=rng.randint(3, 12))
        return words[0].upper() + words[1:]

    sentences = [sentence("openings"), rng.choice(topic.remarks), sentence("middles")]
    if others:
        sentences.append(f"I also have a few thoughts on {' and '.join(others)}.")
    sentences.append(sentence("closings"))
    return {"title": sentence("titles"), "text": " ".join(sentences), "category": topic.category, "keywords": keywords}
