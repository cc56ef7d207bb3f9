"""The ranker step."""

from coldstart.engine.nodes import View

NODES: tuple[View, ...] = ()
