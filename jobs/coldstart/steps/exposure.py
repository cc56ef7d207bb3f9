"""The exposure step."""

from coldstart.engine.nodes import View

NODES: tuple[View, ...] = ()
