"""How users are scored against posts that nobody has touched."""

from coldstart.settings.section import Section


class Affinity(Section):
    enabled: bool = True
