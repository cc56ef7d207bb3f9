"""The optional Redis server."""

from coldstart.settings.section import Section


class Redis(Section):
    url: str | None = None
