"""Types and shapes are not guessed at, errors name the cause and the fix, and `primitive` guards the graph."""

import numpy as np
import pytest
from helpers import gradient, leaf
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import Tensor, grad, hessian, no_grad, primitive
from autograd.testing import check_op


@pytest.mark.parametrize("loss", [nn.mse_loss, nn.binary_cross_entropy, nn.binary_cross_entropy_with_logits])
@pytest.mark.parametrize(("ours", "theirs"), [((4, 1), (4,)), ((4,), (4, 1)), ((4, 2), (1, 2))])
def test_losses_do_not_broadcast(loss, ours, theirs):
    with pytest.raises(ValueError) as caught:
        loss(leaf(np.full(ours, 0.5)), np.ones(theirs))
    assert str(ours) in str(caught.value) and str(theirs) in str(caught.value)


@pytest.mark.parametrize("data", [3, [3], np.int8([3]), np.uint64([3]), [True], Tensor([3])])
def test_integers_that_need_a_gradient_become_float64(data):
    x = leaf(data)
    (x / 2).sum().backward()
    assert x.dtype == x.grad.dtype == np.float64 and x.grad == 0.5
    assert Tensor(data).dtype.kind in "iub"


def test_float32_stays_float32():
    x = leaf(np.float32([1, 2]))
    assert np.mean(np.maximum(2.0 * x, 1) ** 0.5 / 3 - np.where(x > 1, x, 0.0)).dtype == np.float32


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16, np.float32])
def test_a_narrow_operand_does_not_narrow_the_gradient(dtype):
    assert_allclose(gradient(lambda y: np.array([3], dtype) ** y, [2]), 9 * np.log(3), rtol=1e-14)
    assert_allclose(gradient(lambda x: x ** np.array([0, 2], dtype), [20, 20]), [0, 40], rtol=1e-14)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: Tensor([1j], dtype=float),
        lambda: (leaf([1]) * 1j).backward(),
        lambda: leaf([1]).backward([1j]),
        lambda: grad(np.sin)(1j),
    ],
)
def test_what_must_be_real_is_refused_if_complex(attempt):
    with pytest.raises(TypeError, match="must be real"):
        attempt()


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda x: x @ x, ValueError, r"matmul.*\(2, 3\) and \(2, 3\).*transpose"),
        (lambda x: x + np.ones(2), ValueError, r"add.*\(2, 3\) and \(2,\).*reshape"),
        (lambda x: x.reshape(4), ValueError, r"reshape.*\(2, 3\).*-1"),
        (lambda x: np.concatenate([x, x.T]), ValueError, r"concatenate.*\(2, 3\) and \(3, 2\).*axis"),
        (lambda x: x[2], IndexError, r"index.*\(2, 3\)"),
        (lambda x: x.sum(axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: x.backward(), ValueError, r"scalar.*\(2, 3\).*sum\(\)"),
        (lambda x: x.backward(np.ones(3)), ValueError, r"\(3,\).*\(2, 3\)"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "requires_grad=True"),
        (lambda x: x.item(), ValueError, r"\(2, 3\).*numpy\(\)"),
        (lambda x: list(x.sum()), TypeError, r"0-d.*no length"),
        (lambda x: setattr(x, "grad", np.ones(3)), ValueError, r"\(3,\).*\(2, 3\)"),
        (lambda x: setattr(x, "data", np.ones(3)), ValueError, r"\(3,\).*\(2, 3\)"),
        (lambda x: setattr(x * 2, "requires_grad", False), ValueError, "detach"),
        (lambda x: Tensor(x * 2), TypeError, r"copy\(\).*detach\(\)"),
        (lambda x: Tensor(["a"]), TypeError, "holds numbers"),
        (lambda x: Tensor([1, None]), TypeError, "holds numbers"),
        (lambda x: x * np.ma.masked_equal([1, 2, 3], 2), TypeError, "mask"),
    ],
)
def test_errors_name_the_op_the_shapes_and_the_fix(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt(leaf(np.ones((2, 3))))


def test_repr_is_short_and_useful():
    w = leaf(np.float32([1, 2]), name="w")
    assert repr(Tensor([1, 2])) == "Tensor([1, 2])"
    assert repr(w) == "Tensor([1., 2.], dtype=float32, name='w', requires_grad=True)"
    assert repr(np.tanh(leaf(1.0))) == "Tensor(0.7616, op=tanh)"
    assert repr(Tensor([1.0, 2.0])[1:]) == "Tensor([2.])"
    large = repr(Tensor(np.ones((300, 400))))
    assert "shape=(300, 400)" in large and len(large) < 250


def test_a_primitive_broadcasts_takes_options_and_has_higher_derivatives():
    blend = primitive(
        lambda x, y, *, power: x**power * y,
        lambda g, out, x, y, *, power: g * power * x ** (power - 1) * y,
        lambda g, out, x, y, *, power: g * x**power,
    )
    check_op(lambda x, y: blend(x, y, power=3), np.float32([[1], [2]]), [0.5, 1.5, 2.5])
    assert hessian(lambda x: blend(x, 2.0, power=3))(2.0) == 24
    assert type(blend(np.ones(2), 1, power=2)) is np.ndarray


@pytest.mark.parametrize(
    ("forward", "elementwise", "unused"),
    [(np.sqrt, None, 0), (lambda x: x**0.5, True, 0), (lambda x: x**0.5, None, np.nan)],
)
def test_only_an_elementwise_primitive_passes_on_what_is_unused(forward, elementwise, unused):
    root = primitive(forward, lambda g, out, x: g / (2 * out), elementwise=elementwise)
    assert_array_equal(gradient(lambda x: root(x)[1], [-1, 4]), [unused, 0.25])


def test_only_the_rules_that_are_needed_run():
    scale = primitive(np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: 1 / 0)
    assert gradient(lambda x: scale(x, Tensor(3.0)), 1) == 3
    assert grad(scale)(1.0, leaf(3.0)) == 3


def test_a_primitive_that_reuses_its_buffers_corrupts_nothing():
    buffer, factor = np.zeros(2), np.array([2.0, 3.0])

    def rule(g, out, x, by):
        g *= out
        return np.multiply(g, by, out=buffer)

    grow = primitive(lambda x, by: np.exp(x * by, out=buffer), rule)
    x = leaf([0, 0])
    loss = np.sum(grow(x, by=factor) + grow(x + 1, by=factor) + x)
    factor[:] = 0
    loss.backward()
    assert_allclose(x.grad, [2, 3] * (1 + np.exp([2, 3])) + 1)


@pytest.mark.parametrize(
    ("op", "error", "message"),
    [
        (primitive(np.sin), TypeError, "Argument 0 of sin has no gradient rule"),
        (primitive(np.sin, None), TypeError, "Argument 0 of sin has no gradient rule"),
        (primitive(np.sin, lambda g, out, x: None), TypeError, "must return one gradient"),
        (primitive(np.sin, lambda g, out, x: g[:2]), ValueError, r"sin returned shape \(2,\).*\(3,\)"),
        (primitive(np.sin, lambda g, x: g), TypeError, r"rule\(g, out"),
        (primitive(np.sin, lambda g, out, x: np.cos(x, out=x)), ValueError, "read-only"),
        (primitive(lambda x: np.sin(x, out=x), lambda g, out, x: g), ValueError, "read-only"),
        (primitive(lambda x: (x, x), lambda g, out, x: g), TypeError, "one ndarray"),
        (primitive(lambda x: x * leaf(2.0), lambda g, out, x: g), TypeError, "as an argument"),
        (lambda x: primitive(lambda xs: xs[0], lambda g, out, xs: g)([x]), TypeError, "positional"),
        (lambda x: primitive(lambda a, by: a * by, lambda g, out, a, by: g)(x, by=x), TypeError, "positional"),
    ],
)
def test_a_faulty_primitive_raises(op, error, message):
    x = leaf([1, 2, 3])
    with pytest.raises(error, match=message):
        op(x).sum().backward()
    assert x.tolist() == [1, 2, 3] and x.grad is None


def test_a_primitive_needs_no_rule_where_no_gradient_is_needed():
    with no_grad():
        assert primitive(np.sin)(leaf(0.0)).item() == 0
