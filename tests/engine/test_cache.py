"""A graph keeps only the large arrays that its rules read, and computes the rest again if it is asked."""

import numpy as np
import pytest
from helpers import Memory, in_threads, leaf
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from op_table import TABLE
from programs import programs

import nn
from autograd import Primitive, checkpoint, explain, grad, gradcheck, hessian, no_grad, primitive, vjp
from autograd.engine import cache
from autograd.engine.trees import leaves
from autograd.testing import check_op

BIG = np.linspace(0.1, 1, 20_000)


@pytest.mark.parametrize(("layers", "arrays"), [(lambda: [nn.ReLU()], 1), (lambda: [nn.LayerNorm(32), nn.GELU()], 4)])
def test_training_keeps_few_arrays_for_each_layer_and_none_from_the_last_step(layers, arrays):
    X = np.random.default_rng(0).normal(size=(1024, 32))
    model = nn.Sequential(*[layer for _ in range(30) for layer in (nn.Linear(32, 32, rng=0), *layers())])
    model(X[:1])  # GELU makes its table
    with Memory() as memory:
        for _ in range(2):
            loss = (model(X) ** 2).mean()
            loss.backward()
    assert memory.peak < 1.25 * 30 * arrays * X.nbytes and memory.kept < 5 * X.nbytes


def edited(x):
    h = np.sin(x)
    h.data[:10] = 5
    return h * h


def edited_unrecorded(x):
    h = np.sin(x)
    part = h[1:]
    with no_grad():
        h += 1
    return np.exp(part) + h[1:] ** 2


def edited_base(x):
    h = x * 1
    part = h[1:]
    h *= 2
    h.data *= 5
    return part**2


def edited_inside_a_derivative(x):
    return grad(lambda y: edited(y).sum())(x) ** 2


def filled(x):
    u = np.zeros_like(x).reshape(100, 200)
    for i in range(1, 100, 9):
        u[i] = np.tanh(u[i - 9]) + x[:200]
    return u * u


def held(x):
    data = x.data
    rows = np.sin(x[:19_000] + 1)
    return rows * rows * data[0]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.tanh(np.sin(x + 1) * x),
        lambda x: np.where(x > 0.5, np.sqrt(x - 0.5), 0),
        lambda x: nn.LayerNorm(200)(np.exp(x).reshape(100, 200)) ** 3,
        edited,
        edited_base,
        edited_inside_a_derivative,
        edited_unrecorded,
        filled,
        held,
    ],
)
@np.errstate(all="ignore")
def test_a_second_pass_and_explain_see_the_same_numbers(f):
    kept, x = leaf(BIG), leaf(BIG)
    f(kept).sum().backward(retain_graph=True)
    loss = f(x).sum()
    x.data[...] = 0
    loss.backward()
    assert_array_equal(x.grad, kept.grad)
    loss.backward()
    assert_array_equal(x.grad, 2 * kept.grad)
    assert_allclose(next(v for v in explain(loss).values if v.name == "x").gradient, kept.grad, atol=1e-12)


@pytest.mark.parametrize("make", [primitive, Primitive])
@pytest.mark.parametrize("wrap", [checkpoint, lambda f: f])
def test_an_op_that_may_not_repeat_itself_is_never_replayed(make, wrap):
    rng = np.random.default_rng(0)
    noisy, x = make(lambda x: x + rng.normal(size=x.shape), lambda g, out, x: g), leaf(BIG)
    y = wrap(lambda x: np.sin(noisy(x * 1)))(x)
    loss = y.sum()
    loss.backward()
    loss.backward()
    assert_allclose((x.grad / 2) ** 2 + y.data**2, 1)


def test_threads_may_go_back_through_one_graph():
    x = leaf(BIG)
    shared = np.tanh(np.sin(x) * x)
    shared.sum().backward()
    once, x.grad = x.grad, None
    in_threads(*[lambda: [shared.sum().backward() for _ in range(10)]] * 3)
    assert_allclose(x.grad, 30 * once)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("row", TABLE, ids=repr)
def test_every_op_gives_the_same_gradient_when_its_values_are_dropped(row):
    function, arrays = row.sample(0)
    if all(x.dtype.kind == "f" for x in arrays):
        (out, plain), (_, replayed) = (
            vjp(wrap(lambda *xs: function(*[x * 1 for x in xs])), *arrays) for wrap in (lambda f: f, checkpoint)
        )
        np.testing.assert_equal(leaves(replayed(out)), leaves(plain(out)))


@given(programs())
def test_random_programs_survive_dropping(case):
    check_op(checkpoint(case[0]), *case[1])


def test_a_primitive_may_have_several_outputs():
    polar = primitive(
        lambda x, y: (np.hypot(x, y), np.arctan2(y, x)),
        lambda g, out, x, y: (g[0] * x - g[1] * y / out[0]) / out[0],
        lambda g, out, x, y: (g[0] * y + g[1] * x / out[0]) / out[0],
        outputs=2,
    )
    check_op(polar, np.array([1.0, -2]), np.array(3.0))
    assert gradcheck(hessian(lambda x: polar(x, 2.0)[1]), 1.0)
    assert explain(polar(leaf(3.0), 4.0)[0]).values[-1].gradient == 0.6


def test_replaying_a_loop_of_writes_is_not_quadratic(monkeypatch):
    def f(u, steps):
        u, total = u * 1, 0
        for _ in range(steps):
            u[0] = np.sin(u[1])
            total = total + (u * u).sum()
        return total

    def replayed(steps):
        counted = []
        monkeypatch.setattr(cache, "_sources", lambda node: counted.append(1) or sources(node))
        assert_array_equal(grad(checkpoint(f))(np.ones(3), steps), grad(f)(np.ones(3), steps))
        return len(counted)

    sources = cache._sources
    assert replayed(400) < 6 * replayed(100)
