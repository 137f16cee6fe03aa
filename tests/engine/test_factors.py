"""An elementwise rule may write over a large array that the graph has let go of, and over no other."""

import numpy as np
import pytest
from helpers import Memory, leaf
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import Tensor, grad, hvp, vjp
from autograd.backward import sweep
from autograd.engine import factors
from autograd.engine.bytecode import only_scales_first_parameter
from autograd.engine.dispatch import FUNCTIONS

X, Y, WEIGHTS = np.random.default_rng(0).uniform(0.1, 0.9, (3, 30_000, 4))
UFUNCS = [f for f, op in FUNCTIONS.items() if isinstance(f, np.ufunc) and getattr(op, "rules", None)]
UFUNCS = [f for f in UFUNCS if not f.signature and f is not np.ldexp and getattr(np, f.__name__, None) is f]
LOSSES = {
    "sum": np.sum,
    "mean": np.mean,
    "weighted": lambda y: np.sum(np.sin(y * WEIGHTS)),
    "rows": lambda y: np.sum(np.sin(np.sum(y, -1))),
    "columns": lambda y: np.sum(np.sin(np.sum(y, 0))),
}


def plainly(node, g, out, args, positions, reads_large):
    return node.op.pull(g, out, args, node.kwargs, positions)


def assert_same_as_plainly(monkeypatch, f, *arrays):
    slopes = grad(f, argnums=range(len(arrays)))
    found = slopes(*arrays)
    monkeypatch.setattr(factors, "pull", plainly)
    for ours, expected in zip(found, slopes(*arrays), strict=True):
        assert_array_equal(ours, expected, strict=True)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("f", [*UFUNCS, nn.sigmoid, nn.relu, nn.softplus, nn.gelu], ids=lambda f: f.__name__)
def test_each_rule_gives_the_very_same_numbers(monkeypatch, f, loss):
    arrays = (X, Y)[: getattr(f, "nin", 1)]
    assert_same_as_plainly(monkeypatch, lambda *xs: loss(f(*[x + 0.01 for x in xs])), *arrays)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize(
    "y", [Y.astype(np.float32), Y * (1 + 2j), np.asfortranarray(Y), Y[:, :1], Y[0], 0.5], ids=range(6)
)
@pytest.mark.parametrize("f", [np.multiply, np.divide])
def test_whatever_the_other_operands_dtype_and_layout(monkeypatch, f, y, loss):
    assert_same_as_plainly(monkeypatch, lambda x, y: loss(f(x + 1, y + 1).real), X, y)


def test_a_chain_of_rules_needs_few_new_arrays():
    x = leaf(X)
    loss = np.sum(np.log(np.exp(np.square(x + 1)) + 1))
    with Memory() as memory:
        loss.backward()
    assert_allclose(x.grad, 2 * (X + 1) / (1 + np.exp(-((X + 1) ** 2))))
    assert memory.peak < 1.5 * X.nbytes


def test_numbers_that_someone_still_holds_are_left_alone():
    x, constant = leaf(X), Tensor(Y)
    held, viewed = np.exp(x), np.exp(x + 1)[::2]
    (np.sum(np.log(held * constant)) + np.sum(np.log(viewed))).backward()
    for tensor, expected in ((x, X), (constant, Y), (held, np.exp(X)), (viewed, np.exp(X + 1)[::2])):
        assert_array_equal(tensor.numpy(), expected)


def test_so_are_the_gradients_that_a_sweep_has_yielded():
    loss = np.sum(np.log(np.exp(np.exp(leaf(X)))))
    for g, when_yielded in [(g, np.array(g)) for _, g in sweep({loss.node: np.float64(1)})]:
        assert_array_equal(g, when_yielded)


def test_a_second_pass_finds_the_same_values():
    x = leaf(X)
    f = lambda x: np.log(np.exp(x + 1) * (x + 2))  # noqa: E731
    loss, pullback = np.sum(f(x) * WEIGHTS), vjp(f, X)[1]
    for count in (1, 2):
        loss.backward()
        assert_allclose(x.grad / count, WEIGHTS * (1 + 1 / (X + 2)))
        assert_allclose(pullback(WEIGHTS)[0], WEIGHTS * (1 + 1 / (X + 2)))


def test_a_large_kink_keeps_to_the_side_that_it_was_given():
    softplus = lambda x: np.sum(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x + 0))))  # noqa: E731
    assert_allclose(hvp(softplus, np.zeros_like(X), Y), Y / 4)


@pytest.mark.parametrize(
    ("rule", "is_product"),
    [
        (lambda g, x: g, True),
        (lambda g, x: -g * x / np.exp(1 - x), True),
        (lambda g, x: x * g, False),
        (lambda g, x: g * g, False),
        (lambda g, x: g * x + 1, False),
        (lambda g, x: g // x, False),
        (lambda g, x: g.real * x, False),
        (lambda g, x: np.abs(g * x), False),
        (lambda g, x: (g * x).sum(), False),
        (lambda g, x: (g, x), False),
        (lambda g, x: g * (x or 1), False),
        (lambda g, x: g * [g for _ in x], False),
        (lambda *given: given[0], False),
    ],
)
def test_which_rules_are_products(rule, is_product):
    assert only_scales_first_parameter(rule.__code__) == is_product


def test_a_gradient_is_in_fortran_order_if_its_tensor_is():
    x = Tensor(np.asfortranarray(X), requires_grad=True)
    np.sum(np.tanh(x) * Y).backward()
    assert x.grad.flags.f_contiguous
