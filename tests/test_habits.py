"""Each PyTorch habit is answered with our spelling, which runs, and docs/pytorch.md lists them all."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import autograd
import nn
from autograd.engine.habits import HABITS

EXAMPLES = {x: habit for habits in HABITS.values() for habit in habits for x in habit.theirs.split(" | ")}


@pytest.fixture
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, model = np.linspace(0.1, 0.9, 6).reshape(2, 3), np.array([0, 2]), nn.MLP([3, 3], rng=0)
    t, u = autograd.Tensor(X, True) * 1, autograd.Tensor(X)
    nn.save("m.safetensors", model)
    others = {"loss": t.sum(), "index": y[:, None], "images": t[None, None], "optimizer": nn.Adam(model.parameters())}
    return {"np": np, "autograd": autograd, "nn": nn, "X": X, "y": y, "model": model, "t": t, "u": u, **others}


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_habit_is_answered_with_a_spelling_that_runs(example, names):
    ours = EXAMPLES[example].ours.replace("{}", example.partition("(")[0].partition(".")[2])
    with pytest.raises((AttributeError, TypeError)) as caught:
        exec(example, names)
    assert f"`{ours}`" in str(caught.value)
    exec(ours, names)


@pytest.mark.parametrize("x", ["t", "u"])
@pytest.mark.parametrize(
    "call",
    [
        *(
            f"x.{name}(dim=1)"
            for name in "sum mean prod std var max min cumsum squeeze argmax argsort any sort".split()
        ),
        *(f"nn.{name}(x, dim=1)" for name in ("softmax", "log_softmax", "logsumexp")),
        "x.mean(1, keepdim=True)",
        "nn.Softmax(dim=1)",
    ],
)
def test_dim_is_answered_wherever_there_is_an_axis(call, x, names):
    with pytest.raises(TypeError, match="axis=1, keepdims=True"):
        exec(call, names | {"x": names[x]})


def test_a_habit_takes_no_name_from_the_user():
    model = nn.Module()
    assert not hasattr(model, "children") and not hasattr(autograd.Tensor(1.0), "to")
    model.children = [nn.Linear(1, 1)]
    assert len(model.parameters()) == 2
    assert autograd.tensor.Tensor is autograd.Tensor


def test_a_misspelt_option_is_still_refused():
    with pytest.raises(TypeError, match=r"softmax has no option axes=\.$"):
        nn.softmax(np.ones(2), axes=0)


def test_the_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "pytorch.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run python docs/pytorch.py"
