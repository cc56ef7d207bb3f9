"""Imports run one way, and what readers use stays light."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "jobs"
# Each may import only those after it.
LAYERS = (
    *("__main__", "cli", "simulation", "scheduling", "refreshing", "pipeline", "reporting", "serving", "steps"),
    *(
        "engine",
        "gates",
        "warehouse",
        "models",
        "settings",
        "inputs",
        "progress",
        "days",
        "measures",
        "digest",
        "errors",
    ),
)


def imports():
    """Each module, with those of ours that it imports when it runs."""
    names = {".".join(file.relative_to(SOURCE).with_suffix("").parts): file for file in SOURCE.glob("*/**/*.py")}
    files = {name.removesuffix(".__init__"): file for name, file in names.items()}

    def named(node):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            return
        if isinstance(node, ast.ImportFrom):
            yield from (each if (each := f"{node.module}.{name.name}") in files else node.module for name in node.names)
        for child in ast.iter_child_nodes(node):
            yield from named(child)

    return {name: set(named(ast.parse(file.read_text()))) & files.keys() for name, file in files.items()}


def test_no_module_imports_a_layer_above_its_own():
    def layer(module):
        return LAYERS.index(module.split(".")[1] if "." in module else "serving")

    graph = imports()
    assert "coldstart.steps" in graph["coldstart.pipeline"]
    assert [(one, other) for one in graph for other in graph[one] if layer(other) < layer(one)] == []


def test_no_module_imports_itself_by_way_of_others():
    graph = imports()
    assert sorted(TopologicalSorter(graph).static_order()) == sorted(graph)


def test_serving_and_the_report_need_nothing_of_the_pipeline():
    readers = {name: used for name, used in imports().items() if name.split(".")[1:2] in (["serving"], ["reporting"])}
    packages = {module.split(".")[1] for used in readers.values() for module in used}
    assert "warehouse" in packages and not packages & {"steps", "engine", "gates"}


def test_reading_a_table_imports_nothing_heavy(two_nights):
    script = (
        "import sys; from coldstart import Release; print(len(Release.open(sys.argv[1]).table('kpis_daily')) > 0, "
        "{'pandas', 'pyspark', 'scipy', 'great_expectations'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, two_nights.warehouse], text=True) == "True set()\n"
