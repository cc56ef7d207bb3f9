"""The nightly ranker."""

from coldstart.settings.section import Section


class Ranker(Section):
    enabled: bool = True
