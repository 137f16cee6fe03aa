"""`vmap` equals a loop, whatever the function does."""

import dataclasses
import math
import random
from unittest import mock

import numpy as np
import pytest
from helpers import Memory, leaf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nn
from autograd import (
    Tensor,
    adapt,
    debug,
    grad,
    hessian,
    jacobian,
    jit,
    jvp,
    no_grad,
    primitive,
    value_and_grad,
    vjp,
    vmap,
)

rng = np.random.default_rng(0)
X, W = rng.normal(size=(5, 3)), rng.normal(size=(3, 3))


def looped(f):
    return lambda xs: np.stack([f(x) for x in xs])


def energy(x):
    return np.sum(np.tanh(x @ W) ** 2) + np.max(x)


def filled(x):
    out = np.zeros_like(x)
    out[0] = x[1]
    out[1:] += np.sin(x[:2])
    return out


cube = primitive(lambda x: x**3, lambda g, out, x: 3 * g * x**2, elementwise=True)
first = primitive(lambda x: x[0] ** 2, lambda g, out, x: np.concatenate([2 * g * x[:1], np.zeros(len(x) - 1)]))
FUNCTIONS = [
    energy,
    filled,
    cube,
    first,
    grad(energy),
    jacobian(filled),
    hessian(energy),
    jit(energy),
    vmap(np.exp),
    adapt(lambda x: np.array([float(x[0]) ** 2, 1])),
    lambda x: jvp(filled, (x,), (x,))[1],
    lambda x: vmap(lambda a: a * x)(x),
    lambda x: x * 2 if x[0] > 0 else -x,
    lambda x: x[x > 0].sum(),
    lambda x: x[np.argmax(x)] * np.sum(x[np.argsort(x)[:2]]),
    lambda x: x * int(x[0] * 3),
    lambda x: x[0] * grad(energy)(x.detach() if isinstance(x, Tensor) else x),
    lambda x: np.ones(2),
]


@pytest.mark.parametrize("f", FUNCTIONS)
def test_it_nests_with_everything(f):
    def total(mapped):
        return lambda xs: np.sum(np.sin(mapped(xs)) * xs[0, 0])

    assert_allclose(vmap(f)(X), looped(f)(X), strict=True, atol=1e-12)
    assert_allclose(vmap(vmap(f))(np.stack([X, -X])), [looped(f)(X), looped(f)(-X)], atol=1e-12)
    for transform in grad, hessian, lambda f: jit(grad(f)):
        ours = transform(total(vmap(f)))
        assert_allclose([ours(X), ours(X * 1.01)], [transform(total(looped(f)))(x) for x in (X, X * 1.01)], atol=1e-10)


def test_the_function_runs_once_and_compiles_to_one_short_program():
    fast = jit(vmap(grad(energy)))
    xs = rng.normal(size=(200, 3))
    assert_allclose([fast(xs), fast(xs)], [looped(grad(energy))(xs)] * 2)
    assert len(fast.source.splitlines()) < 80


def test_backward_reaches_what_the_function_closes_over():
    model, xs = nn.MLP([3, 4, 2], rng=0), leaf(X)
    scale = model.parameters()[0].sum()

    def f(x, label):
        return nn.cross_entropy(model(x)[None], label[None]) * scale + nn.mse_loss(grad(lambda x: model(x).sum())(x), x)

    found, labels = [], np.array([0, 1, 1, 0, 1])
    for mapped in vmap(f), lambda *columns: np.stack(list(map(f, *columns))):
        model.zero_grad()
        xs.grad = None
        mapped(xs, labels).sum().backward(retain_graph=True)
        found.append(np.concatenate([p.grad for p in (xs, *model.parameters())], axis=None))
    assert_allclose(*found)
    with no_grad():
        assert not vmap(model)(X).requires_grad


@dataclasses.dataclass(frozen=True)
class Line:
    slope: np.ndarray
    offset: float
    power: int = 2
    name: str = "line"


def test_axes_and_trees():
    def f(pair, line, *, k):
        return {"y": (pair["a"] * line.slope + line.offset) ** line.power * k, "same": pair["b"], "none": None}

    found = vmap(f, ({"a": 1, "b": None}, None), {"y": -1, "same": None, "none": 0})(
        {"a": X.T, "b": W}, Line(W[0], 1.0), k=X[:, 0]
    )
    assert_allclose(found["y"], ((X * W[0] + 1) ** 2 * X[:, :1]).T)
    assert_array_equal(found["same"], W)
    assert vmap(energy)(X[:0]).shape == (0,)


def test_a_dataclass_is_a_tree_everywhere():
    def f(line):
        return np.sum((line.slope + line.offset) ** line.power), line.name

    fast = jit(lambda line: grad(f, has_aux=True)(line)[0])
    for line in Line(W[0], 1.0), Line(W[1], 1.0), Line(W[1], 1.0, 3):
        slopes = line.power * (line.slope + 1) ** (line.power - 1)
        (value, name), gradient = value_and_grad(f, has_aux=True)(line)
        assert (value, name, gradient.power, gradient.name) == (*f(line), line.power, "line")
        assert_allclose([gradient.slope, fast(line).slope], [slopes] * 2)
        assert_allclose(gradient.offset, slopes.sum())
    assert fast.traces == 2


def test_aux_comes_back_as_arrays_unless_an_outer_gradient_needs_it():
    _, aux = hessian(lambda x: (energy(x), {"h": x @ W, "n": 3}), has_aux=True)(X[0])
    assert type(aux["h"]) is np.ndarray and aux["n"] == 3
    assert_allclose(grad(lambda x: grad(lambda y: (y, y**2), has_aux=True)(x)[1])(3.0), 6)


def test_each_row_has_its_own_effects_and_random_numbers():
    log, count, dropout = [], Tensor(0.0), nn.Dropout(0.5, rng=0)

    def counted(x):
        count.data += 1
        return x * count.data

    assert_array_equal(vmap(lambda x: log.append(1) or x * len(log))(np.ones(3)), [1, 2, 3])
    assert_array_equal(vmap(counted)(np.ones(3)), [1, 2, 3])
    for noisy in (
        lambda x: x + rng.normal(),
        lambda x: x + np.random.default_rng().normal(),
        lambda x: x + np.random.rand(),
    ):
        assert len(set(vmap(noisy)(np.zeros(4)))) == 4
    assert_array_equal(vmap(dropout)(X), looped(nn.Dropout(0.5, rng=0))(X))


def test_a_write_to_a_row_reaches_the_argument():
    xs = X.copy()
    vmap(lambda x: x.__setitem__(0, 7))(xs)
    assert (xs[:, 0] == 7).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vmap(np.add)(X, X[:2]), "one size"),
        (lambda: vmap(np.add)(X, 1.0), "give it None"),
        (lambda: vmap(np.add, (0,))(X, X), "an entry for each"),
        (lambda: vmap(lambda x: x[x > 0])(X), "can't stack"),
        (lambda: vmap(np.sin, out_axes=None)(X), "differs from row to row"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_debug_names_the_line_inside():
    with pytest.raises(FloatingPointError, match=r"np\.log\(x\)"), np.errstate(all="ignore"), debug():
        vmap(lambda x: np.log(x))(leaf(X)).sum().backward()


def test_a_jacobian_is_one_short_program_and_needs_little_memory():
    a = rng.normal(size=(150, 150))
    fast = jit(jacobian(lambda x: np.tanh(a @ x)[1:] * x[:-1]))
    assert_allclose(fast(a[0]), fast(a[0]))
    assert len(fast.source.splitlines()) < 60
    data = rng.normal(size=(20_000, 150))
    with Memory() as memory:
        hessian(lambda w: np.sum(np.tanh(np.tanh(data @ w))))(a[0] / 20)
    assert memory.peak < 2 * data.nbytes


@dataclasses.dataclass(slots=True)
class Point:
    a: float | int


@dataclasses.dataclass(slots=True)
class Weighted(Point):
    b: "Point"


def test_a_dataclass_keeps_its_inherited_slots_and_its_whole_numbers_that_may_be_floats():
    found = grad(lambda p: p.a * p.b[0])(Weighted(2, (3, 1)))
    assert (found.a, found.b) == (3, (2, 0))
    compiled = jit(lambda p: p.a * p.b)
    assert [compiled(Weighted(np.array(a), np.array(3.0))) for a in (2.0, 5.0, 7.0)] == [6, 15, 21]


@dataclasses.dataclass
class Solution:
    x: np.ndarray
    converged: bool
    method: str


def test_rows_are_paired_by_key_and_settings_that_differ_are_stacked():
    signs = np.array([1.0, -1.0])
    found = vmap(lambda x: Solution(x * 2, bool(x > 0), "newton"))(signs)
    assert (found.converged.tolist(), found.method) == ([True, False], "newton")
    found = vmap(lambda x: {"a": x, "b": 2 * x} if x > 0 else {"b": 2 * x, "a": x})(signs)
    assert (found["a"].tolist(), found["b"].tolist()) == ([1, -1], [2, -2])
    with pytest.raises(ValueError, match="same keys"):
        vmap(lambda x: {"a" if x > 0 else "b": x})(signs)


def test_true_in_an_index():
    def f(x):
        y = x.copy()
        y[np.array([0, 1]), True] = x.sum()
        return y

    assert_allclose(vmap(f)(X[:2]), looped(f)(X[:2]))
    assert_array_equal(jacobian(lambda x: x[True])(np.ones(3)), [np.eye(3)])


def test_a_mask_is_not_dropped():
    with pytest.raises(TypeError, match="mask"):
        vmap(np.sum)(np.ma.masked_less(X, 0))


def with_an_import(x):
    import time

    return x + time.perf_counter_ns()


@pytest.mark.parametrize(
    "noisy",
    [
        with_an_import,
        lambda x, draw=np.vectorize(lambda s: np.random.normal(0, s)): x + draw(1.0),  # noqa: B008
        lambda x, draw=np.frompyfunc(lambda s: np.random.normal(0, s), 1, 1): x + draw(1.0),  # noqa: B008
        lambda x, draw=np.random.rand: x + draw(),
        lambda x, draw=random.random: x + draw(),
        lambda x, make=np.random.default_rng: x + make().normal(),
        lambda x, name="modnar"[::-1]: x + getattr(np, name).rand(),
        lambda x: x + nn.Linear(1, 1).weight.item(),
    ],
)
def test_no_way_to_a_clock_or_to_random_numbers_passes_for_arithmetic(noisy):
    assert len(set(vmap(noisy)(np.zeros(4)))) == 4


def test_compiled_code_may_fill_an_array_that_adapted_code_made():
    def f(x):
        return sparse.coo_array(np.array([[0, 2.0, 0], [1, 0, 0], [0, -3, 4]])).dot(x)

    assert_allclose(vmap(adapt(f))(X), looped(f)(X))
    assert_allclose(grad(lambda xs: vmap(adapt(f))(xs).sum())(X), np.tile([1, -1, 4], (5, 1)))


@pytest.mark.parametrize("f", [lambda x: x * x, lambda x: np.tanh(W @ x), lambda x: np.sort(abs(x))[::-1] ** 2])
def test_a_pullback_from_outside_keeps_its_ties_to_the_point(f):
    def by_rows(x):
        return vmap(vjp(f, x)[1])(np.eye(3))[0]

    expected, compiled = looped(jacobian(f))(X), jit(by_rows)
    for found in vmap(by_rows)(X), looped(compiled)(X), jit(vmap(by_rows))(X), vmap(vmap(by_rows))(np.stack([X, X]))[1]:
        assert_allclose(found, expected)
    assert_allclose(jacobian(by_rows)(X[0]), hessian(f)(X[0]), atol=1e-12)
    assert_allclose(vmap(jacobian(by_rows))(X), looped(hessian(f))(X), atol=1e-12)


def test_plain_arrays_come_back_from_interp():
    found = vmap(lambda x: np.interp(x, [0.0, 1], [0.0, 2]))(np.array([0.25, 0.5]))
    assert type(found) is np.ndarray and found.tolist() == [0.5, 1]


def test_a_recorded_pass_through_an_op_with_several_outputs_is_batched():
    norm, calls = nn.LayerNorm(3), []
    slopes = grad(lambda x: (norm(x) ** 3).sum())
    with mock.patch("autograd.transforms.vmap.mapping._looped", calls.append):
        (vmap(slopes)(X) ** 2).sum().backward()
    found, norm.weight.grad = norm.weight.grad, None
    (looped(slopes)(X) ** 2).sum().backward()
    assert not calls
    assert_allclose(found, norm.weight.grad)


def differences_back(g, out, x):
    total = np.zeros(len(x))
    total[1:] += g
    total[:-1] -= g
    return total


@pytest.mark.parametrize("size", [3, 50])
def test_a_jacobian_does_not_depend_on_its_size(size):
    t, x = np.linspace(1, 2, size), np.array([1.0, 3])
    clipped = primitive(lambda x: x * 1, lambda g, out, x: np.clip(g, -5, 5))
    assert_allclose(jacobian(lambda p: clipped(p)[0] * t)(x), np.outer(t, [1, 0]))
    assert_allclose(jacobian(lambda p: primitive(np.diff, differences_back)(p)[0] * t)(x), np.outer(t, [-1, 1]))
    on_vectors = primitive(np.sin, lambda g, out, x: g * np.array([math.cos(a) for a in x]))
    assert_allclose(jacobian(on_vectors)(t), np.diag(np.cos(t)))
    assert jacobian(lambda p: np.sort(p[0] * t))(x.astype(np.float32)).dtype == np.float32
