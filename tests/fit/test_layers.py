"""The packages behind the estimators import one another in one direction only."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import mmdkit as mk

PACKAGE = Path(mk.__file__).parent
# Each may import only those before it.
LAYERS = [
    "_input",
    "noise",
    "_data",
    "_measurement",
    "_resistant",
    "models",
    "_engine",
    "_models",
    "_estimators",
    "plot",
]


def imported(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for name in (f"{module}.{alias.name}" for alias in node.names):
                if name.startswith("mmdkit."):
                    yield name.split(".")[1]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    paths, later = list((PACKAGE / layer).rglob("*.py")), LAYERS[LAYERS.index(layer) + 1 :]
    assert paths
    assert [(path.name, name) for path in paths for name in imported(path) if name in later] == []
