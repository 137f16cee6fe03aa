"""Second derivatives where the function itself chooses between equal numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from autograd import adapt, grad, hessian, hvp, jit, vmap

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
CROSS, QUARTER, NOT_NUMBERS = [[0, 1], [1, 0]], np.eye(2) / 4, np.full((2, 2), np.nan)


def tail(z):
    """What softplus adds to max(z, 0)."""
    return np.log1p(np.exp(-abs(z)))


def rotation_trace(w):
    angle = np.sqrt(w @ w)
    return 3 + 0 * w[0] if angle == 0 else 1 + 2 * np.cos(angle)


CASES = {
    "max and min": (lambda x: max(x[0], x[1]) * min(x[0], x[1]), [1, 1], CROSS),
    "logaddexp": (lambda x: max(x) + np.log1p(np.exp(min(x) - max(x))), [0, 0], [[0.25, -0.25], [-0.25, 0.25]]),
    "sorted": (lambda x: sorted(x)[0] * max(x), [1, 1], CROSS),
    "two strict masks": (lambda x: np.sum(x**2 * (x > 0) + x**2 * (x < 0)), [0, 0], 2 * np.eye(2)),
    "masks of two forms": (lambda x: np.sum(x**2 * (2 * x > 0) + x**2 * (-x > 0)), [0, 0], 2 * np.eye(2)),
    "a needless special case": (lambda x: np.sum(np.where(x == 0, 0, x**2)), [0, 0], 2 * np.eye(2)),
    "all the winners": (lambda x: np.sum(x * (x == x.max())) / np.sum(x == x.max()) * x.min(), [1, 1], CROSS),
    "argmax and argmin": (lambda x: x[x.argmax()] * x[x.argmin()], [1, 1], CROSS),
    "running extremes": (lambda x: np.maximum.accumulate(x)[-1] * np.minimum.accumulate(x)[-1], [1, 1], CROSS),
    "copysign": (lambda x: np.sum(x * np.copysign(1, x) * abs(x)), [0, 0], 2 * np.eye(2)),
    "heaviside": (lambda x: np.sum((x * np.heaviside(x, 0.5) + tail(x) - x / 2) ** 2), [0, 0], QUARTER * np.log(4)),
    "signbit": (lambda x: np.sum((np.where(np.signbit(x), 0, x) + tail(x) - x / 2) ** 2), [0, 0], QUARTER * np.log(4)),
    "a near tie stays": (lambda x: np.sum(x**2 * (x > 0) + x**2 * (x < 0) * [1, 5]), [0, 1e-12], 2 * np.eye(2)),
    "a lone point": (
        lambda x: np.sum(np.where(x == 0, 1, np.sin(x) / x)),
        [0, np.pi],
        [[np.nan, 0], [0, 2 / np.pi**2]],
    ),
    "a lone point with an if": (rotation_trace, [0, 0], NOT_NUMBERS),
    "a lone point with a constant": (lambda x: 1.0 if x @ x == 0 else np.exp(x @ x), [0, 0], 2 * np.eye(2)),
    "a lone point behind >": (lambda x: np.cos(r) if (r := np.sqrt(x @ x)) > 0 else 1.0, [0, 0], NOT_NUMBERS),
    "a series": (lambda x: np.sum(np.where(x == 0, 1 - x * x / 6, np.sin(x) / x)), [0, 0], -np.eye(2) / 3),
    "an annuity": (
        lambda x: sum(10 - 55 * r + 220 * r * r if r == 0 else (1 - (1 + r) ** -10) / r for r in x),
        [0, 0],
        440 * np.eye(2),
    ),
    "a safe scale": (
        lambda x: np.sum((x / (m := 1 if abs(x).max() == 0 else abs(x).max())) ** 2) * m * m,
        [0, 0],
        2 * np.eye(2),
    ),
    "inside vmap": (lambda x: vmap(lambda a: a * a * (a > 0) + a * a * (a < 0))(x).sum(), [0, 0], 2 * np.eye(2)),
    "the end of a domain": (lambda x: np.sum(np.where(2 * x > 0, np.sqrt(x), 0) + x * (3 * x > 0)), [0, 0], 0),
    "a guarded division": (lambda x: np.sum((x / r if (r := np.sqrt(x @ x)) > 0 else x) ** 2), [0, 0], 2 * np.eye(2)),
    "a truth test": (lambda x: sum(a * a if a else 0 * a for a in x), [0, 0], 2 * np.eye(2)),
    "any": (lambda x: x @ x if x.any() else 0.0, [0, 0], 2 * np.eye(2)),
    "a large constant": (lambda x: 1e9 + np.sum(x[x != 0] ** 2), [0, 1], 2 * np.eye(2)),
    "a flat special case": (lambda x: r**1.5 if (r := x @ x) > 0 else 0.0, [0, 0], 0),
    "a jump": (lambda x: np.sum(np.where(x == 0, x**2, 1 + x**3)), [0, 0], 2 * np.eye(2)),
}


@pytest.mark.parametrize(("f", "x", "expected"), CASES.values(), ids=CASES)
def test_the_curvature_is_that_of_one_piece(f, x, expected):
    x, compiled = np.array(x, float), jit(hessian(f))
    for found in hessian(f)(x), hessian(adapt(f))(x), compiled(x), compiled(x), vmap(hessian(f))(np.stack([x, x]))[1]:
        assert_allclose(found, expected, atol=1e-12)
    assert_allclose(hvp(f, x, np.ones(2)), np.broadcast_to(expected, (2, 2)).sum(1), atol=1e-12)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.where(x >= 0, x, 0) + tail(x)),
        lambda x: np.sum(np.where(x[:, None] - x == 0, 0, x[:, None] * x)),
    ],
    ids=["one choice", "ties that no step breaks"],
)
def test_the_function_runs_again_only_if_it_must(f):
    calls = []
    hessian(lambda x: calls.append(1) or f(x))(np.array([0.0, 1]))
    assert len(calls) == 1


def test_a_mixed_derivative_of_separate_arguments():
    assert grad(grad(lambda a, b: max(a, b) * min(a, b), 0), 1)(1.0, 1.0) == 1


@pytest.mark.parametrize("source", ["an iterator", "an argument", "a generator", "a counter"])
def test_a_function_that_takes_a_new_batch_gets_the_curvature_of_its_first(source):
    rows, rng, taken = np.array([[1.0, 2], [3, -1], [0, 1]]), np.random.default_rng(0), []
    stream = iter(rows)
    take = {
        "an iterator": lambda given: next(stream),
        "an argument": lambda given: next(given),
        "a generator": lambda given: rng.normal(size=2),
        "a counter": lambda given: taken.append(1) or rows[len(taken) - 1],
    }[source]

    def f(w, given):
        score = (row := take(given)) @ w
        return np.log1p(np.exp(-score)), (row, score > 0, score < 0)

    found, (row, *_) = hessian(f, has_aux=True)(np.zeros(2), iter(rows) if source == "an argument" else None)
    assert_allclose(found, np.outer(row, row) / 4)
    assert_allclose(next(stream), rows[int(source == "an iterator")])


def test_a_series_counts_although_the_general_formula_cancels():
    for t in np.linspace(0.05, 4.95, 40):
        found = hessian(lambda k, t: t**2 / 2 - k * k * t**4 / 24 if k == 0 else (1 - np.cos(k * t)) / k**2)(0.0, t)
        assert_allclose(found, -(t**4) / 12)
        found = hessian(lambda k, t: t + k * t**2 / 2 + k * k * t**3 / 6 if k == 0 else (np.exp(k * t) - 1) / k)(0.0, t)
        assert_allclose(found, t**3 / 3)


def test_a_log_or_a_fixed_seed_does_not_stop_the_second_run():
    calls = []

    def f(x):
        calls.append(np.random.default_rng(0).random())
        return max(x) + np.log1p(np.exp(min(x) - max(x)))

    assert_allclose(hessian(f)(np.zeros(2)), [[0.25, -0.25], [-0.25, 0.25]])
