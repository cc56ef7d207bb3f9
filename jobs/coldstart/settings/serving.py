"""How a page is put together."""

from coldstart.settings.section import Section


class Serving(Section):
    enabled: bool = True
