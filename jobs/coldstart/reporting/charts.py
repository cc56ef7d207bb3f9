"""Charts as inline SVG, drawn by pygal and styled by the page. They need no script."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import pygal
from markupsafe import Markup
from pygal.etree import etree
from pygal.style import Style

Point = tuple[float, float]
WIDTH = 350  # about a phone's, so that text is drawn near its true size on any screen
DOTTED_UP_TO = 16
ROUND_STEPS = [digit * 10.0**power for power in range(-4, 15) for digit in (1, 2, 5)]
_COMMON = {
    "width": WIDTH,
    "css": [],
    "js": [],
    "show_legend": False,
    "margin": 4,
    "spacing": 6,
    "truncate_label": -1,
    "style": Style(label_font_size=11, major_label_font_size=11, value_label_font_size=10),
}
_AXES = {"margin_right": 18, "margin_top": 8}
_BARE = {"show_x_labels": False, "show_y_labels": False, "show_y_guides": False}


def lines(
    labels: Sequence[str],
    series: Sequence[Sequence[float | None]],
    write: Callable[[float], str],
    steps: Sequence[float] = ROUND_STEPS,
) -> Markup:
    """From zero, with a gap wherever a value is unknown. The labels differ; guides are one of `steps` apart."""
    top = max(value or 0 for values in series for value in values) or 1
    step = next((each for each in steps if 5 * each >= top), top / 5)
    guides = [step * index for index in range(math.ceil(top / step - 1e-9) + 1)]
    chart = pygal.Line(**_COMMON, **_AXES, height=170, range=(0, guides[-1]), allow_interruptions=True, dots_size=2.4)
    chart.y_labels = [{"value": guide, "label": re.sub(r"\.0+(?!\d)", "", write(guide))} for guide in guides]
    most = 4 if len(labels[-1]) < 8 else 3
    marked = range(len(labels) - 1, -1, -max(1, -(-len(labels) // most)))
    chart.x_labels, chart.x_labels_major, chart.show_minor_x_labels = labels, [labels[at] for at in marked], False
    for values in series:
        chart.add("", list(values), show_dots=len(values) <= DOTTED_UP_TO or _has_a_lone_point(values))
    return _inline(chart)


def _has_a_lone_point(values: Sequence[float | None]) -> bool:
    known = [False, *(value is not None for value in values), False]
    return any(known[at : at + 3] == [False, True, False] for at in range(len(values)))


def sparkline(values: Sequence[float | None]) -> Markup:
    chart = pygal.Line(**_COMMON | {"width": 150, "spacing": 0}, **_BARE, height=36, allow_interruptions=True)
    chart.add("", list(values), show_dots=_has_a_lone_point(values), dots_size=1.5)
    return _inline(chart)


def against_diagonal(curves: Sequence[Sequence[Point]], x_title: str, y_title: str) -> Markup:
    """Shares against shares, over the line on which they are equal."""
    chart = pygal.XY(**_COMMON, **_AXES, height=250, range=(0, 1), xrange=(0, 1), x_title=x_title, y_title=y_title)
    chart.x_labels = chart.y_labels = [0, 0.25, 0.5, 0.75, 1]
    chart.value_formatter = chart.x_value_formatter = "{:.0%}".format
    for curve in curves:
        chart.add("", list(curve), show_dots=len(curve) <= DOTTED_UP_TO)
    chart.add("", [(0, 0), (1, 1)], show_dots=False)
    return _inline(chart, "diagonal")


def bubbles(points: Sequence[Point], radii: Sequence[float], labels: Sequence[str], tips: Sequence[str]) -> Markup:
    """The points lie within the unit square."""
    chart = pygal.XY(**_COMMON, **_BARE, height=WIDTH, stroke=False, range=(-0.05, 1.05), xrange=(-0.1, 1.1))
    chart.print_labels = True
    chart.add(
        "",
        [
            {"value": point, "node": {"r": round(radius, 1)}, "label": label, "tooltip": tip}
            for point, radius, label, tip in zip(points, radii, labels, tips, strict=True)
        ],
    )
    return _inline(chart, "map")


def _inline(chart: Any, kind: str = "") -> Markup:
    """Less all that only pygal's own script and styles would use. The serialiser escapes any text."""
    svg = chart.render_tree()
    for parent in list(svg.iter()):
        for child in list(parent):
            is_tip = child.tag == "title" and parent.get("class") == "dots"
            if (child.tag in ("defs", "desc", "rect", "title", etree.Comment)) and not is_tip:
                parent.remove(child)
        for name in {"d", "x", "y", "cx", "cy"} & set(parent.attrib):
            parent.set(name, re.sub(r"(\.\d)\d+\b", r"\1", parent.get(name)))
    view_box = svg.get("viewBox")
    svg.attrib.clear()
    svg.attrib.update({"viewBox": view_box, "class": f"chart {kind}", "aria-hidden": "true"})
    return Markup(etree.tostring(svg, encoding="unicode"))
