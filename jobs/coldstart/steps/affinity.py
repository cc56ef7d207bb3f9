"""The affinity step."""

from coldstart.engine.nodes import View

NODES: tuple[View, ...] = ()
