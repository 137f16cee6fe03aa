"""The short cuts for large arrays give what the plain way does."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import Memory
from numpy.testing import assert_allclose, assert_array_equal

from autograd import Primitive, Tensor, grad, hessian, hvp, jit, jvp, vjp, vmap
from autograd.engine import threads

normal = np.random.default_rng(0).standard_normal
WIDE = normal((401, 333))


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 3)


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("x", [WIDE, WIDE.T, WIDE[::-1], WIDE[:, 1:], WIDE.astype(np.float32), WIDE * 1j])
def test_a_sine_on_several_threads_has_numpys_values_and_layout(x):
    result = np.sin(Tensor(x)).numpy()
    assert_array_equal(result, np.sin(x), strict=True)
    assert result.strides == np.sin(x).strides
    if x.dtype.kind == "f":
        slope = grad(lambda x: np.sum(np.sin(x) + np.cos(x)))
        compiled = jit(slope, backend="numpy")
        for found in (slope(x), compiled(x), compiled(x)):
            assert_array_equal(found, np.cos(x) - np.sin(x), strict=True)


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("function", [np.hypot, np.logaddexp, np.logaddexp2, np.remainder])
@pytest.mark.parametrize("y", [WIDE + 5, np.asfortranarray(WIDE + 5), WIDE[0] + 5, 2, 0.3, np.float32(2)])
def test_so_has_a_slow_function_of_two_operands(function, y):
    compiled = jit(lambda x: function(x, y) * 2, backend="numpy")
    for found in (function(Tensor(WIDE), y).numpy() * 2, compiled(WIDE), compiled(WIDE)):
        assert_array_equal(found, function(WIDE, y) * 2, strict=True)


@pytest.mark.usefixtures("three_threads")
@pytest.mark.filterwarnings("error")
def test_errstate_reaches_every_thread():
    x = Tensor(np.append(WIDE, np.inf))
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        np.sin(x)
    with np.errstate(invalid="ignore"):
        assert np.isnan(np.sin(x)[-1])


def test_a_large_sine_works_while_python_is_shutting_down():
    code = "import atexit, numpy as np, autograd; x = np.ones(200_000)\n"
    code += "atexit.register(lambda: print(np.array_equal(np.sin(autograd.Tensor(x)).numpy(), np.sin(x))))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "True\n"


@pytest.mark.parametrize("other", [WIDE + 1, WIDE > 0, (WIDE * 100).astype(np.int8), WIDE[0], 3, 0.1, np.float32(0.1)])
@pytest.mark.parametrize("x", [WIDE, WIDE[0], WIDE.astype(np.float32)])
def test_the_sum_of_a_product_has_the_other_factor_as_its_gradient(x, other):
    t = Tensor(x, requires_grad=True)
    product = t * other
    product.sum().backward()
    expected = np.broadcast_to(other, product.shape).astype(product.dtype).reshape(-1, *x.shape).sum(0)
    assert t.grad.dtype == x.dtype
    assert_allclose(t.grad, expected.astype(x.dtype), rtol=1e-12)


def test_such_a_gradient_shares_no_memory_with_that_factor():
    a, b = Tensor(WIDE, requires_grad=True), Tensor(WIDE + 1, requires_grad=True)
    loss = np.sum(a * np.exp(b)) + np.sum(a * b) + np.sum(a * a)
    for _ in range(2):
        a.grad = b.grad = None
        loss.backward()
        assert_allclose(a.grad, np.exp(WIDE + 1) + 3 * WIDE + 1, atol=1e-12)
        a.grad[...] = b.grad[...] = 0
    assert_array_equal(a.numpy(), WIDE)
    assert_array_equal(b.numpy(), WIDE + 1)


def test_a_product_with_rules_of_its_own_keeps_them():
    straight_through = Primitive(np.multiply, lambda g, out, x, y: g, None)
    assert_array_equal(grad(lambda x: np.sum(straight_through(x, WIDE)))(WIDE), np.ones_like(WIDE))


def test_a_second_derivative_where_the_first_is_partly_constant():
    x, v = WIDE.ravel(), normal(WIDE.size)
    found = hvp(lambda x: np.sum(3 * x[1:]) - np.mean(x) + 2 * np.sum(x[:-1] ** 2) + np.sum(x * x * x), x, v)
    assert_allclose(found, np.append(4 * v[:-1], 0) + 6 * x * v, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("product", [lambda w, x: x @ w, lambda w, x: w.T @ x])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_each_samples_outer_product_keeps_its_nans_to_itself(product, dtype):
    w, X = normal((20, 30)).astype(dtype), normal((100, 20)).astype(dtype)
    X[3, 5] = np.nan
    slope = grad(lambda w, x: np.sum(np.cos(product(w, x))).real)
    found = vmap(slope, in_axes=(None, 0))(w, X)
    assert found.dtype == dtype
    assert_allclose(found, [slope(w, x) for x in X], atol=1e-4)


@pytest.mark.parametrize("product", [lambda W, v: W @ v, lambda W, v: v @ W])
def test_an_outer_product_in_a_recorded_pass_leaves_unused_nans_out(product):
    v = np.array([1, np.nan])
    assert_array_equal(jvp(lambda W: product(W, v), (np.ones((2, 2)),), (np.eye(2),))[1], v)
    slopes = lambda u: grad(lambda W: u @ product(W, v))(np.ones((2, 2)))  # noqa: E731
    assert_array_equal(grad(lambda u: np.where(np.eye(2) > 0, slopes(u), 0).sum())(np.ones(2)), v)


def test_a_long_float32_sum_through_an_outer_product_does_not_drift():
    A, c = np.ones((10**6, 2), np.float32), np.full(10**6, 0.1, np.float32)
    assert_allclose(grad(lambda v: grad(lambda A: c @ (A @ v))(A).sum())(A[0]), 1e5, rtol=1e-6)


def test_a_graph_keeps_no_result_of_a_write_to_a_middling_array():
    def f(x):
        total = 0
        for i in range(len(x)):
            z = np.zeros_like(x)
            z[i] = x[i]
            total = total + np.sum(z[i] ** 2)
        return total

    x = normal((200, 32))
    with Memory() as memory:
        assert_allclose(grad(f)(x), 2 * x)
    assert memory.peak < 1.5 * len(x) * x.nbytes


def test_an_op_with_other_rules_forgets_what_the_old_ones_read():
    first = Primitive(np.square, lambda g, out, x: g * 2)
    assert hessian(first)(3.0) == 0
    first.rules = [lambda g, out, x: g * 2 * x]
    assert hessian(first)(3.0) == 2


@pytest.mark.parametrize("width", [1, 3, 9])
def test_a_rule_below_a_sum_over_short_rows(width):
    x = normal((200, 100, width))
    found = grad(lambda x: np.sum(np.sqrt(np.sum((x + 1) ** 2, axis=-1))))(x)
    assert_allclose(found, (x + 1) / np.linalg.norm(x + 1, axis=-1, keepdims=True))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", range(2, 18))
@pytest.mark.parametrize("reduce", [np.sum, np.mean, np.max])
def test_short_rows_are_reduced_to_numpys_very_numbers(reduce, width, dtype):
    x = normal((3000, width)).astype(dtype)
    for laid_out in (x, np.asfortranarray(x), x[::-1, ::-1]):
        assert_array_equal(reduce(Tensor(laid_out), -1).numpy(), reduce(np.array(laid_out), -1), strict=True)


@pytest.mark.parametrize("width", [3, 10])
def test_a_row_of_negative_zeros_adds_up_as_in_numpy(width):
    x = np.full((3000, width), -0.0)
    assert_array_equal(np.signbit(Tensor(x).sum(-1).numpy()), np.signbit(x.sum(-1)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
@pytest.mark.parametrize("shape", [(70,), (70, 1)])
@pytest.mark.parametrize(
    ("is_symmetric", "factor", "count"),
    [(True, 1, 1), (True, -0.5, 1), (True, 0, 2), (True, 0.3, 2), (True, np.arange(1, 71), 2), (False, 1, 2)],
)
def test_a_quadratic_form_is_solved_only_once(monkeypatch, is_symmetric, factor, count, shape, dtype):
    a, b = (normal((70, 70)) + 30 * np.eye(70)).astype(dtype), normal(shape).astype(dtype)
    a, g = a + a.T if is_symmetric else a, (factor * b.T).T.astype(dtype)
    expected, solve, again = np.linalg.solve(a.T, g), np.linalg.solve, []
    pullback = vjp(solve, a, b)[1]
    monkeypatch.setattr(np.linalg, "solve", lambda *system: again.append(system) or solve(*system))
    assert_array_equal(pullback(g)[1], expected, strict=True)
    assert 1 + len(again) == (2 if a.dtype.kind == "c" else count)


@pytest.mark.parametrize(("size", "right"), [(1e25, 2.0**-80), (1e4, 2.0**-126), (1e-20, 2.0**70)])
def test_nor_does_its_gradient_suffer_if_the_solution_is_out_of_range(size, right):
    a, b = size * np.eye(64, dtype=np.float32), np.full(64, right, np.float32)
    with np.errstate(over="ignore"):
        assert_allclose(grad(lambda b: np.linalg.solve(a, b).sum())(b), 1 / size, rtol=1e-6)


def test_a_gradient_is_no_multiple_of_the_right_side_just_because_that_would_underflow():
    b = np.append([1, 1e-300], np.zeros(62))
    a = np.diag(np.where(b, b, 1))
    assert_array_equal(grad(lambda b: 2.0**-100 * np.linalg.solve(a, b)[0])(b)[:2], [2.0**-100, 0])


def test_a_graph_keeps_no_wide_right_side():
    y = Tensor(normal((64, 1000)), requires_grad=True)
    with Memory() as memory:
        for _ in range(10):
            y = np.linalg.solve(2 * np.eye(64), y + 1)
    assert memory.kept < 12 * y.nbytes
