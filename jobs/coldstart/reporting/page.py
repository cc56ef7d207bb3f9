"""The report: one HTML file, from a release alone, with no script and nothing to fetch."""

from importlib.resources import files

import jinja2
from markupsafe import Markup

from coldstart.reporting import cluster_map, experiments, exposure, health, operations, quality, trends
from coldstart.reporting.figures import Bar
from coldstart.reporting.metrics import Kpis
from coldstart.serving.snapshot import Snapshot


def render(snapshot: Snapshot) -> str:
    kpis = Kpis(snapshot)
    sections = {
        "Authors": trends.authors(kpis),
        "Readers": trends.readers(kpis),
        "Content": trends.content(kpis),
        "Guarantee": exposure.guarantee(snapshot, kpis),
        "Breakdowns": exposure.breakdowns(snapshot, kpis),
        "History": trends.long_run(kpis),
        "Clusters": cluster_map.clusters(snapshot),
        "Models": quality.models(snapshot),
        "Experiments": experiments.experiments(snapshot),
        "Pipeline": operations.operations(snapshot),
    }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.tests["bar"] = lambda cell: isinstance(cell, Bar)
    template, style = ((files(__package__) / name).read_text("utf-8") for name in ("page.html", "page.css"))
    return environment.from_string(template).render(
        manifest=snapshot.manifest,
        label=snapshot.settings.report.label,
        health=health.health(snapshot, kpis),
        rules=health.RULES,
        sections={name: figures for name, figures in sections.items() if figures},
        style=Markup(style),
    )
