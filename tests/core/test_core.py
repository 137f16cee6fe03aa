"""The core stays small and closed, and its two seams are enough to build a feature on."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import leaf

import autograd
from autograd import Graph, Tensor
from autograd.backward import on_arrays, sweep
from autograd.engine.interpreters import Nested

PACKAGE = Path(autograd.__file__).parent
CORE = "".join((PACKAGE / name).read_text(encoding="utf-8") for name in ("graph.py", "tensor.py", "backward.py"))


def test_the_core_can_be_read_in_one_sitting():
    assert CORE.count("\n") <= 400
    assert re.findall(r"(?i)trac(?:er|ing)|watch|ref\w* ?count", CORE) == []
    source = inspect.getsource(sweep)
    branches = ast.If | ast.IfExp | ast.For | ast.While | ast.BoolOp | ast.comprehension
    assert source.count("\n") <= 25 and sum(isinstance(x, branches) for x in ast.walk(ast.parse(source))) <= 4


@pytest.mark.parametrize(
    ("trick", "home"),
    [("getrefcount", "ownership.py"), (r"_getframe|\.f_back", "frames.py"), ("glibc", "allocator.py")],
)
def test_each_trick_lives_in_one_file(trick, home):
    sources = [*PACKAGE.rglob("*.py"), *(PACKAGE.parent / "nn").rglob("*.py")]
    assert [path.name for path in sources if re.search(trick, path.read_text(encoding="utf-8"))] == [home]


def test_a_tensor_has_few_names_that_an_ndarray_lacks():
    ours = {name for name in dir(Tensor) if name[0] != "_" and hasattr(Tensor([[1.0]]), name)} - set(dir(np.ndarray))
    assert ours == set("backward descend detach grad is_leaf name node numpy requires_grad storage".split())


def test_interpreters_nest():
    class Counting(Nested):
        count = 0

        def apply(self, op, args, kwargs):
            self.count += 1
            return super().apply(op, args, kwargs)

    def work():
        inner = Counting()
        return inner.run(np.sin, x) * 2, inner

    x, outer = leaf(0.0), Counting()
    y, inner = outer.run(work)
    y.backward()
    assert (inner.count, outer.count, x.grad) == (1, 2, 2)


def test_a_step_decides_what_is_sent_back():
    def clipped(node, g, positions):
        return [(i, np.clip(part, -1, 1)) for i, part in on_arrays(node, g, positions)]

    x = leaf(1.0)
    y = x * 5 + x
    assert [(node.op.name, g) for node, g in sweep({y.node: np.float64(1)}, clipped)] == [
        ("add", 1),
        ("multiply", 1),
        ("leaf", 2),
    ]


def test_a_graph_can_be_read_without_touching_it():
    x = leaf(np.ones(20_000))
    h = np.exp(x + 1)
    loss = h.sum()
    loss.backward()
    graph = Graph(loss)
    _, total, exp, last = graph.operations
    assert (graph.find(h), exp.parents, last.op.like) == (exp, {0: total}, np.sum)
    assert np.all(total.out == 2) and not exp.args[0].flags.writeable
    assert np.allclose(graph.gradients({exp: np.ones(20_000)})[graph.find(x)], x.grad)


def test_a_users_type_checker_sees_tensors(tmp_path):
    lines = ["x * x", "2 - x", "x.sum()", "x[0].T", "nn.relu(x)", "nn.MLP([1, 1])(x)", "nn.mse_loss(x, x)"]
    code = "import autograd, nn\nx = autograd.Tensor(1.0)\n" + "".join(f"reveal_type({line})\n" for line in lines)
    command = [sys.executable, "-m", "mypy", "--config-file=", "--follow-imports=silent", "-c", code]
    printed = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True).stdout
    assert re.findall('type is "(.*)"', printed) == ["autograd.tensor.Tensor"] * len(lines)
