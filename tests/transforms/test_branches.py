"""Second derivatives where the function itself chooses between equal numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from autograd import adapt, hessian, hvp, jit, vmap

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
CROSS, QUARTER = [[0, 1], [1, 0]], np.eye(2) / 4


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
    "a lone point with an if": (rotation_trace, [0, 0], np.full((2, 2), np.nan)),
    "the end of a domain": (lambda x: np.sum(np.where(2 * x > 0, np.sqrt(x), 0) + x * (3 * x > 0)), [0, 0], 0),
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
