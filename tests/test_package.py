"""The package's shape: what it loads, and which way its imports point."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = sorted([*ROOT.glob("autograd/**/*.py"), *ROOT.glob("nn/**/*.py")])


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(ROOT)))
def test_imports_point_one_way(path):
    place = path.relative_to(ROOT).parts
    if place[0] == "nn":
        forbidden = ("autograd",) if path.name == "reference.py" else ("autograd.",)
    elif place[1] == "__init__.py":
        forbidden = ("nn",)
    else:
        forbidden = ("nn", *(f"autograd.{room}" for room in ("viz", "jit") if room != place[1]))
    ours = [(module, name) for module, name in imports(path) if module.startswith(("autograd", "nn"))]
    assert [module for module, name in ours if module.startswith(forbidden) or name.startswith("_")] == []


def test_importing_loads_no_other_package():
    code = "import sys, numpy; old = {*sys.modules}; import autograd, nn; print(*{*sys.modules} - old)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names <= {"autograd", "nn", "numpy"}
    assert "numpy.random" not in loaded
