"""Loops whose cost must stay linear, and slips that must not pass silently."""

import math

import numpy as np
import pandas as pd
import pytest
from helpers import Memory, leaf
from numpy.testing import assert_allclose, assert_array_equal

from autograd import Tensor, checkpoint, grad, gradcheck, hvp, jvp, no_grad, value_and_grad

X = np.array([1.0, 2, 3])


def peak(run, n):
    with Memory() as memory:
        run(n)
    return memory.peak


def filled(start):
    def f(t):
        u = start(t)
        for i in range(1, len(t)):
            u[i] = np.sin(u[i - 1]) + t[i]
        return np.sum(u * u)

    return f


STARTS = {
    "plain": np.zeros_like,
    "reshaped": lambda t: np.zeros_like(t, shape=t.size).reshape(t.shape),
    "transposed": lambda t: np.zeros_like(t, shape=t.shape[::-1], order="C").T,
    "interior": lambda t: np.zeros_like(t, shape=(len(t) + 2, t.shape[1]))[1:-1],
}
WAYS = {"grad": lambda f, x: grad(f)(x), "hvp": lambda f, x: hvp(f, x, x), "jvp": lambda f, x: jvp(f, (x,), (x,))}


@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_filling_rows_takes_linear_memory(start, way):
    def run(n):
        return way(filled(start), np.ones((n, 200)))

    assert peak(run, 120) < 6 * peak(run, 30)


@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
def test_filling_a_large_array_is_right(start):
    x, v = np.random.default_rng(0).normal(size=(2, 6, 60))
    f = filled(start)
    assert_allclose(value_and_grad(f)(x)[0], f(x), rtol=1e-13)
    gradcheck(lambda a: f(x + a * v), 0.0)
    assert_allclose(hvp(f, x, v), (grad(f)(x + 1e-6 * v) - grad(f)(x - 1e-6 * v)) / 2e-6, atol=1e-6)


def test_reading_one_slice_again_and_again_keeps_no_pile_of_gradients():
    def run(steps):
        weight, h = leaf(np.eye(200)), np.ones(150)
        for _ in range(steps):
            h = weight[:150, :150] @ h
        h.sum().backward()
        assert weight.grad[0, 0] == steps

    assert peak(run, 100) < 2 * peak(run, 10)


def test_a_scalar_parameter_is_updated_wherever_it_came_from():
    thawed = Tensor(X).mean()
    thawed.requires_grad = True
    for p in (Tensor(Tensor(X).mean(), requires_grad=True), thawed):
        same = p
        with no_grad():
            same -= 0.5
        assert p.item() == 1.5


def test_an_overflow_that_reaches_the_result_is_not_forgiven():
    with np.errstate(over="ignore"):
        assert np.isnan(grad(lambda x: np.log1p(np.exp(x)))(800.0))


def test_checkpoint_keeps_views_of_its_arguments():
    def f(x):
        y = x * 1
        tail = checkpoint(lambda z: z[1:])(y)
        y *= 2
        return np.sum(tail * tail)

    assert_array_equal(grad(f)(X), [0, 16, 24])


def test_a_series_may_stand_on_the_left():
    assert_array_equal(grad(lambda p: np.sum(pd.Series(X) - pd.Series(X) * p))(X), -X)


def leaf_that_was_a_root():
    x = leaf(2.0)
    x.backward()
    return math.exp(x)


@pytest.mark.parametrize(
    ("slip", "fix"),
    [
        (lambda: Tensor([1, 2], np.float32), "dtype="),
        (lambda: Tensor(leaf(X)), r"t.detach\(\)"),
        (lambda: leaf(X).sum(dim=0), "axis="),
        (lambda: leaf(X).tanh(), r"np.tanh\(t\)"),
        (lambda: leaf(X) ^ 2, r"t \*\* 2"),
        (lambda: np.max(leaf(X), 0.0), "np.maximum"),
        (lambda: setattr(leaf(X), "grad", 0), "t.grad = None"),
        (lambda: leaf(X) * np.ones((3, 3)).view(np.matrix), "multiply with @"),
        (lambda: grad(leaf(X).sum())(X), r"loss.backward\(\)"),
        (lambda: grad(np.sum)(np.sin), "argnums="),
        (lambda: grad(lambda p: X @ p)([1.0, 2.0, 3.0]), r"pass np.array\(x\)"),
        (lambda: grad(lambda t: np.zeros(3).__setitem__(0, t))(1.0), "np.zeros_like"),
        (leaf_that_was_a_root, "np.exp"),
    ],
)
def test_a_slip_is_met_with_its_fix(slip, fix):
    with pytest.raises((TypeError, ValueError, AttributeError), match=fix):
        slip()


def test_a_tensor_may_be_the_out_of_any_function():
    def f(x):
        np.clip(x, 0, 2.5, out=x)
        return np.sum(np.divide(1, x - 1, out=np.zeros_like(x), where=x != 1))

    assert_array_equal(grad(f)(X), [0, -1, 0])


def test_a_view_sees_a_write_through_data_that_has_since_been_let_go():
    base = Tensor(np.zeros((2, 2)))
    data, row = base.data, base[0]
    assert row.tolist() == [0, 0]
    data[0] = 1
    del data
    assert (base.sum().item(), base.detach().tolist()[0], row.tolist()) == (2, [1, 1], [1, 1])
