"""Assignment is recorded, views behave as in NumPy or raise, and loops over rows stay linear."""

import contextlib
import tracemalloc

import numpy as np
import pytest
from helpers import Memory, leaf
from numpy.testing import assert_array_equal

from autograd import Tensor, grad, no_grad, primitive
from autograd.graph import clock
from autograd.testing import check_op

# Each runs after `y = x * x`, with x of shape (3, n), and must leave in `y` and `v` what NumPy leaves there.
SCRIPTS = """
    y[0] = x[1]
    y[1:-1] += y[:-2] * y[2:]
    y[1:] = y[:-1]
    y[::-1] *= y
    y[y > 1] = x[0, 0]
    y[y > 1] *= 3
    y[[0, 0, 2]] = np.sin(x)
    y[[0, 0, 2]] += x
    y[0, :2] = [x[1, 1], 2.0]
    y[0], y[1] = y[1], y[0]
    y[0][1] = x[2, 0]
    y.T[0] = x[:, 1]
    y.reshape(-1)[::2] *= x[0, 0]
    y.ravel()[1] = 0; y.flatten()[2] = 0
    v = y; y += x; y /= x
    v = np.exp(y); y[...] = 0
    v = y[0]; y *= x
    v = y.T; y[1] = x[0]
    v = y.reshape(-1)[1:]; y[0] -= x[2]; v *= v
    v = y[:2]; w = y[1:]; w **= 2; v += w
    v = y[[0]]; v *= 2; y[0] += 1
    v = y[0, 0]; v += 1; y *= 2
    v = y[0, 0, ...]; v += x[1, 1]
    v = y.copy(); v[0] = 0
    v = y.T.reshape(-1); v[0] = 0
    y = y.T * 2; y += np.ones(y.shape); v = y.reshape(-1); v[1] = 0
    y = np.zeros_like(x); v = y[1]; y[1] = x[0]; y[2] = v * v
    y = np.zeros_like(x[0, 0]); v = y; y += x[0, 0]; y += x[1, 1]
    y = np.ones_like(x); y[0] = x[0]; y[1] = y[0] * x[1]; y[0] = y[1] * y[0]
    for row in y: row *= x[0]
    a, b, c = y; b += a * c
    np.multiply(y, x, out=y)
    y.fill(x[0, 0])
    np.add.at(y, [0, 0, 2], x)
    np.add.at(y.T, (1, [1, 1]), x[0, 0]); np.subtract.at(y[0], [0, 0], 2)
    y = np.zeros_like(x); v = y * x; np.add.at(y, [[1], [1]], x[0])
"""


@pytest.mark.parametrize("script", [line.strip() for line in SCRIPTS.strip().splitlines()])
@pytest.mark.parametrize("repeats", [1, 60], ids=["small", "written in place"])
def test_writes_match_numpy_and_are_differentiated(script, repeats):
    def run(seed):
        x = np.concatenate([seed * (1 + k / 100) for k in range(repeats)], axis=1)
        names = {"np": np, "x": x, "y": x * x, "v": x}
        exec(script, names)
        return [np.sum(np.sin(a) * np.cos(np.arange(a.size)).reshape(a.shape)) for a in (names["y"], names["v"])]

    check_op(run, np.array([[0.51, 1.23], [0.87, 1.41], [0.33, 0.69]]))


def test_zeros_like_is_a_constant_tensor_until_it_is_filled():
    x = leaf(np.float32([1, 2]))
    y = np.zeros_like(x)
    assert isinstance(y, Tensor) and y.dtype == np.float32 and not y.requires_grad
    y[0] = x[1]
    assert y.requires_grad


@pytest.mark.parametrize("script", ["x += 1", "x[0] = 1", "x.T[0] *= 2", "v = x.reshape(-1); v -= 1"])
def test_a_recorded_write_to_a_leaf_is_refused(script):
    x = leaf(np.ones((2, 2)))
    with pytest.raises(RuntimeError, match=r"no_grad.*copy"):
        exec(script, {"x": x})
    assert_array_equal(x.data, 1)


@pytest.mark.parametrize(
    "script", ["y[5] = 1", "y[[0, 500]] = x[:2, 0]", "y[0] = x", "y += x[None]", "y[0] = 1j", "y[0] = 'text'"]
)
@pytest.mark.parametrize("width", [2, 200])
def test_a_refused_write_changes_nothing(script, width):
    x = leaf(np.ones((3, width)))
    y = x * 2
    with pytest.raises((IndexError, ValueError, TypeError)):
        exec(script, {"x": x, "y": y})
    y.sum().backward()
    assert_array_equal([y.data, x.grad], 2)


def test_a_broadcast_view_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        np.broadcast_to(leaf([1, 2]) * 2, (2, 2))[0] = 0


def test_a_view_of_a_parameter_follows_its_updates():
    w = leaf([[1, 2]])
    tied = w.T
    for _ in range(2):
        w.grad = None
        (tied * tied).sum().backward()
        w.data -= 0.25 * w.grad
    assert tied.tolist() == [[0.25], [0.5]]


def test_a_recorded_write_through_an_unrecorded_view_is_right_or_raises():
    x = leaf([1, 2, 3])
    y = x * 1
    with no_grad():
        part = y[:2]
    try:
        part *= 2
    except (RuntimeError, ValueError) as error:
        assert "no_grad" in str(error)
    y.sum().backward()
    assert_array_equal(x.grad, y.data / x.data)


def read_rows(x, tick):
    return sum(tick(row * row).sum() for row in x)


def gather_rows(x, tick):
    return sum(tick(x[[i, 0]]).sum() for i in range(len(x)))


def read_rows_with_data_held(x, tick):
    data = x.data
    return sum(tick(x[i] * data[i]).sum() for i in range(len(x)))


def fill_rows(x, tick):
    y = np.zeros_like(x)
    for i in range(len(x)):
        y[i] = tick(x[i])
    return y.sum()


def add_to_rows(x, tick):
    y = x * 1
    for i in range(len(x)):
        y[i] += tick(x[i])
    return y.sum()


def recur_over_rows(x, tick):
    y = np.zeros_like(x)
    for i in range(1, len(x)):
        y[i] = tick(np.tanh(y[i - 1] * x[i]))
    return y.sum()


def bytes_allocated(loop, rows):
    """Forward and backward. Each turn adds its own peak, so memory that is freed at once counts too."""
    total = 0

    def count(value):
        nonlocal total
        now, peak = tracemalloc.get_traced_memory()
        total += peak - count.before
        count.before = now
        tracemalloc.reset_peak()
        return value

    count.before = 0
    x = leaf(np.ones((rows, 256)))
    with Memory():
        loop(x, primitive(count, lambda g, out, value: count(g))).backward()
        count(None)
    return total


@pytest.mark.parametrize(
    "loop", [read_rows, gather_rows, read_rows_with_data_held, fill_rows, add_to_rows, recur_over_rows]
)
def test_a_loop_over_rows_allocates_linearly(loop):
    assert bytes_allocated(loop, 160) < 5 * bytes_allocated(loop, 40)


def test_the_count_of_bytes_notices_a_quadratic_loop():
    def copy_at_each_turn(x, tick):
        return sum(tick(x.copy()[i]).sum() for i in range(len(x)))

    assert bytes_allocated(copy_at_each_turn, 160) > 7 * bytes_allocated(copy_at_each_turn, 40)


def test_ufunc_at_reaches_no_graph():
    def scribbling_rule(g, out, x):
        with contextlib.suppress(ValueError):
            np.add.at(x, np.array([0]), 9)
        return g

    w, counts = leaf([1, 1]), Tensor([1.0, 1.0])
    loss = np.sum(primitive(np.copy, scribbling_rule)(w) * counts * w)
    np.add.at(counts, [0, 0], 1)
    np.maximum.at(counts, [1], 5)
    loss.backward()
    assert (counts.tolist(), w.grad.tolist(), w.tolist()) == ([3, 5], [2, 2], [1, 1])
    with pytest.raises(TypeError, match=r"np\.maximum\.at has no gradient"):
        np.maximum.at(w * 1, [0], 5)


def test_a_chain_of_views_that_are_written_to_takes_linear_work():
    def f(x):
        x = x * 1
        while len(x) > 1:
            x[1] += 0.5 * x[0]
            x = x[1:]
        return x.sum()

    def ticks(n):
        start = next(clock)
        assert_array_equal(grad(f)(np.ones(n)), 0.5 ** np.arange(n)[::-1])
        return next(clock) - start

    assert ticks(200) < 5 * ticks(50)
