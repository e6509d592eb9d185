"""Imports follow the table in docs/architecture.md, and form no cycle. Those in functions and for types count too."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "pypto").rglob("*.py")
}
UPWARD = {("pypto.frontend.kernel", "pypto.debug.on_call")}
"""The one exception, which the table states."""
MUTUAL_TYPES = {("pypto.interpreter.tiles", "pypto.interpreter.on_chip")}
"""A tile names its memory in annotations, and the memory makes tiles."""


def imported_by(module):
    for node in ast.walk(ast.parse(PATHS[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from (name if (name := f"{node.module}.{a.name}") in PATHS else node.module for a in node.names)


@pytest.fixture(scope="module")
def imports():
    return {module: sorted(set(imported_by(module)) & PATHS.keys()) for module in PATHS}


def package_of(module):
    return module.removeprefix("pypto.").partition(".")[0]


def test_imports_point_down_the_table(imports):
    table = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("## Packages")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    depth = {name: number for number, row in enumerate(rows) for name in re.findall(r"`(\w+)`", row)}
    assert depth.keys() == set(map(package_of, PATHS))
    edges = {(module, other) for module, others in imports.items() for other in others}
    assert {(a, b) for a, b in edges if depth[package_of(a)] > depth[package_of(b)]} == UPWARD
    assert not [edge for edge in edges if set(map(package_of, edge)) == {"lowering", "interpreter"}]


def test_no_modules_import_each_other(imports):
    graph = {a: [b for b in others if (a, b) not in MUTUAL_TYPES] for a, others in imports.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(PATHS)


def test_the_package_imports_without_being_installed():
    script = "import importlib.metadata as m; m.version = m.distribution = None; import pypto.tools.cli"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
