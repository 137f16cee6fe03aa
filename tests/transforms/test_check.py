"""The checkers themselves: they pass what is right and catch what is slightly wrong."""

import math
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import find, given
from hypothesis import strategies as st

import nn
from autograd import Primitive, Tensor, checkpoint, gradcheck, primitive
from autograd.testing import arrays, axes, broadcastable, check_op, shapes

# A function, its slope, and points at which a fixed step or a fixed tolerance goes wrong.
SLOPES = {
    "ordinary": (np.sin, np.cos, [0.3, -1.2]),
    "at zero": (np.exp, np.exp, [0.0]),
    "tiny input": (np.exp, np.exp, [1e-30]),
    "tiny slope": (lambda x: 1e-20 * x**2, lambda x: 2e-20 * x, [0.7]),
    "tiny slope on a large value": (lambda x: 1 + 1e-9 * x, lambda x: 1e-9, [0.7]),
    "saturated": (np.tanh, lambda x: np.cosh(x) ** -2, [9.0]),
    "large input": (np.square, lambda x: 2 * x, [1e12]),
    "large input, short waves": (np.sin, np.cos, [1e7]),
    "large output": (np.exp, np.exp, [600.0]),
    "large offset": (lambda x: 1e8 + np.sin(x), np.cos, [0.5]),
    "hidden cancellation": (lambda x: (1e7 + np.sin(x)) - 1e7, np.cos, [0.5]),
    "near the domain's edge": (np.log, lambda x: 1 / x, [1e-9]),
    "refused outside its domain": (np.vectorize(math.log), lambda x: 1 / x, [1e-9]),
    "near a kink": (np.abs, np.sign, [1e-7]),
    "fast waves": (lambda x: np.sin(1e5 * x), lambda x: 1e5 * np.cos(1e5 * x), [0.3]),
    "float32 input": (np.sin, np.cos, np.float32([0.3, 100])),
    "float32 output": (lambda x: np.sin(x).astype(np.float32), np.cos, [0.3]),
    "integers": (np.sqrt, lambda x: 0.5 / np.sqrt(x), np.array([[1, 4]])),
    "a number": (np.sin, np.cos, 1),
}


@pytest.mark.parametrize("name", SLOPES)
def test_the_right_rule_passes_and_one_a_thousandth_off_fails(name):
    f, slope, x = SLOPES[name]
    assert gradcheck(primitive(f, lambda g, out, x: g * slope(x)), x)
    for factor in (1.001, 0.999, 0, -1):
        with pytest.raises(AssertionError, match="argument 0, element"):
            gradcheck(primitive(f, lambda g, out, x, factor=factor: g * slope(x) * factor), x)


def test_the_message_names_the_argument_the_element_and_both_values():
    product = primitive(np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: g * np.where(x == 5, 7, x))
    with pytest.raises(AssertionError, match=r"argument 1, element \(1, 0\).*give 7, .*give (5|4\.9999)"):
        gradcheck(product, [[1, 2], [5, 3]], np.ones((2, 2)))


@pytest.mark.parametrize(
    "f",
    [
        primitive(np.sin, lambda g, out, x: g * np.nan),
        primitive(np.sin, lambda g, out, x: g * np.inf),
        primitive(np.sin, lambda g, out, x: np.cos(x)),
        primitive(np.sin, lambda g, out, x: abs(g) * np.cos(x)),
        lambda x: np.log(-x),
        lambda x: x + np.inf,
        lambda x: x * np.nan,
        lambda x: x.detach() * x,
        lambda x: x.numpy(),
        lambda x, rng=np.random.default_rng(0): x + rng.random(),  # noqa: B008
    ],
)
def test_nan_lost_gradients_and_randomness_never_pass(f):
    with pytest.raises(AssertionError):
        gradcheck(f, 0.5)


def test_errors_that_cancel_in_a_sum_are_caught():
    with pytest.raises(AssertionError, match="output element"):
        gradcheck(primitive(lambda x: x[::-1], lambda g, out, x: g), [1.0, 2.0])


def test_slopes_that_are_zero_but_for_rounding_pass():
    assert gradcheck(lambda x: np.sum(np.exp(x) / np.sum(np.exp(x))), [0.1, 0.7, -1.3])
    assert gradcheck(lambda x: np.sin(x) ** 2 + np.cos(x) ** 2 - 1, [0.1, 0.7, -1.3])
    assert gradcheck(lambda x: x**3, 0.0)


def test_masks_several_outputs_and_empty_arrays():
    mask = np.array([True, False])
    assert gradcheck(lambda x, mask, empty: {"a": x[mask], "b": (x.sum(), empty)}, [1, 2], mask, np.ones((0, 2)))
    with pytest.raises(TypeError, match="needs the numbers"):
        gradcheck(np.sin)


def test_a_tensor_that_is_used_directly_is_checked_where_it_stands():
    w = Tensor(1.0, requires_grad=True)
    assert gradcheck(lambda _: np.sin(w), w) and gradcheck(lambda: w, w)
    with pytest.raises(AssertionError, match="cube"):
        gradcheck(lambda: wrong_cube(w), w)
    with pytest.raises(TypeError, match="takes no arguments"):
        gradcheck(lambda: w, np.ones(2))


wrong_cube = primitive(lambda x: x**3, lambda g, out, x: g * 2 * x**2, name="cube")
right_square = primitive(np.square, lambda g, out, x: g * 2 * x)


def test_the_message_names_the_wrong_op_and_no_other():
    def f(x):
        h = nn.relu(nn.relu(wrong_cube(right_square(x) - 1)))
        return (
            nn.cross_entropy(nn.LayerNorm(3)(h) + np.linalg.eigh(np.diag(x[0]))[0], [0, 2]) + abs(np.fft.fft(x)).sum()
        )

    with pytest.raises(AssertionError) as error:
        gradcheck(f, [[0.5, 1.5, 2], [1.3, 0.2, 1.7]])
    assert re.findall(r"The rule of (\w+)", str(error.value)) == ["cube"]
    with pytest.raises(AssertionError, match=r"Each op's rule is right.*detach"):
        gradcheck(lambda x: x * np.sin(x.detach()), 0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_models_parameters_are_checked_and_left_alone(dtype):
    X, y = np.random.default_rng(0).normal(size=(5, 2)), [0, 1, 1, 0, 1]
    layers = nn.Linear(2, 3, dtype=dtype, rng=0), nn.BatchNorm(3, dtype=dtype), nn.Linear(3, 2, dtype=dtype, rng=1)
    model = nn.Sequential(*layers[:2], checkpoint(layers[2]))
    before = model.state_dict()
    assert gradcheck(lambda model, X: nn.cross_entropy(model(X), y), model, X)
    np.testing.assert_equal(model.state_dict(), before)
    assert all(p.grad is None for p in model.parameters())
    assert gradcheck(lambda: nn.cross_entropy(model(X), y), model.parameters())
    with pytest.raises(AssertionError, match=r"parameter 0\.weight, element \(0, 0\).*rule of cube"):
        gradcheck(lambda: wrong_cube(model(X)).sum(), model)


def test_inputs_and_their_gradients_are_left_alone():
    def scribbles(a, t):
        a *= t
        return a * weight

    array, tensor, weight = np.array([1.0, 2.0]), Tensor([3.0, 4.0], True), Tensor(2.0, True)
    array.flags.writeable = False
    assert gradcheck(scribbles, array, tensor)
    assert (array.tolist(), tensor.tolist(), tensor.grad, weight.grad) == ([1, 2], [3, 4], None, None)


def test_check_op_catches_a_rule_that_is_right_only_once():
    cube = primitive(lambda x: x**3, lambda g, out, x: g * 3 * x * (x.detach() if isinstance(x, Tensor) else x))
    check_op(cube, [0.5, 1.5], order=1)
    with pytest.raises(AssertionError, match="second derivative"):
        check_op(cube, [0.5, 1.5])


@pytest.mark.parametrize(
    ("on_tensors", "message"),
    [
        (lambda x: x + 1e-3, "value"),
        (lambda x: x.astype(np.float64), "float64"),
        (lambda x: x[None], "shape"),
        (lambda x: [x], "list"),
    ],
)
def test_check_op_compares_with_the_result_on_ndarrays(on_tensors, message):
    with pytest.raises(AssertionError, match=message):
        check_op(lambda x: on_tensors(x) if isinstance(x, Tensor) else x, np.float32([1, 2]))


def test_check_op_catches_a_rule_that_is_wrong_in_float32_alone():
    double = Primitive(lambda x: 2 * x, lambda g, out, x: g * (2 if x.dtype == np.float64 else 2.01))
    with pytest.raises(AssertionError, match="changes with the dtype"):
        check_op(double, np.float32([1, 2]))


@given(st.data(), broadcastable(2, low=1, high=3))
def test_the_strategies_fit_together(data, operands):
    x, y = operands
    assert all(((a >= 1) & (a <= 3)).all() for a in operands)
    axis = data.draw(axes((x + y).ndim))
    check_op(lambda x, y: np.sum(np.maximum(x, y) ** y, axis), x, y)


@pytest.mark.parametrize("wanted", [lambda x: x.ndim == 0, lambda x: x.size == 0, lambda x: x.dtype == np.float32])
def test_the_strategies_reach_the_edges(wanted):
    assert wanted(find(arrays(shapes()), wanted))


def test_importing_the_engine_does_not_import_hypothesis():
    subprocess.run([sys.executable, "-c", "import sys, autograd; assert 'hypothesis' not in sys.modules"], check=True)
