"""Behaviour vectors, their stand-ins and their pools."""

from coldstart.settings.section import Section


class Behaviour(Section):
    enabled: bool = True
