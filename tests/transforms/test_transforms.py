"""The transforms and `checkpoint`: alone, over trees, and nested in any order."""

import collections
import itertools

import numpy as np
import pytest
from helpers import Memory, gradient, leaf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import nn
from autograd import (
    Tensor,
    checkpoint,
    grad,
    gradcheck,
    hessian,
    hvp,
    jacobian,
    jvp,
    no_grad,
    value_and_grad,
    vjp,
    vmap,
)
from autograd.engine.trees import leaves

X = np.array([0.3, -0.8, 1.1])
MATRIX = np.arange(6.0).reshape(2, 3) / 5

# Ways to turn a function of a scalar into its derivative, with the order of that derivative.
WAYS = {
    "grad": (grad, 1),
    "value_and_grad": (lambda f: lambda x: value_and_grad(f)(x)[1], 1),
    "vjp": (lambda f: lambda x: vjp(f, x)[1](1.0)[0], 1),
    "jvp": (lambda f: lambda x: jvp(f, (x,), (1.0,))[1], 1),
    "jacobian": (jacobian, 1),
    "tall jacobian": (lambda f: lambda x: jacobian(lambda x: f(x) * np.ones(30))(x)[7], 1),
    "hessian": (hessian, 2),
    "hvp": (lambda f: lambda x: hvp(f, x, 1.0), 2),
    "checkpoint": (checkpoint, 0),
    "value of value_and_grad": (lambda f: lambda x: value_and_grad(f)(x)[0], 0),
    "value of jvp": (lambda f: lambda x: jvp(f, (x,), (1.0,))[0], 0),
}
DERIVATIVES = {name: way for name, (way, order) in WAYS.items() if order == 1}
each_derivative = pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)


@pytest.mark.parametrize("outer", WAYS)
def test_transforms_nest_in_any_order(outer):
    triples = itertools.product(["grad", "jvp", "checkpoint"], repeat=2)
    for names in [*[(inner, outer) for inner in WAYS], *[(first, outer, last) for first, last in triples]]:
        f, order = (lambda x: x * np.exp(2 * x)), 0
        for name in names:
            f, order = WAYS[name][0](f), order + WAYS[name][1]
        result = f(0.5)
        assert not isinstance(result, Tensor), names
        assert result == pytest.approx(2**order * np.e * (0.5 + order / 2), rel=1e-12), names


@each_derivative
@pytest.mark.parametrize("inner", DERIVATIVES.values(), ids=DERIVATIVES)
def test_nested_derivatives_of_one_variable_are_kept_apart(derivative, inner):
    assert derivative(lambda x: x * inner(lambda y: x + y)(x))(3.0) == 1
    assert derivative(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6
    assert derivative(lambda x: x * inner(lambda y: x * x)(x))(3.0) == 0
    assert derivative(lambda x: inner(lambda y: x * y * y)(2.0))(3.0) == 4


@each_derivative
def test_the_result_is_a_tensor_only_if_an_outer_gradient_flows_through_it(derivative):
    w = leaf(3.0)
    assert not isinstance(derivative(lambda x: x * x + w)(2.0), Tensor)
    assert not isinstance(derivative(lambda x: x * w.detach())(Tensor(2.0)), Tensor)
    with no_grad():
        assert derivative(lambda x: w * x * x)(w) == 18
        assert not isinstance(derivative(lambda x: w * x)(w), Tensor)
    slope = derivative(lambda x: w * x * x)(w)
    assert w.grad is None
    slope.backward()
    assert w.grad == 12


@each_derivative
def test_constant_functions_integers_and_writes_to_the_argument(derivative):
    def squares_in_place(x):
        x *= x
        return x

    x = np.array(3.0)
    assert derivative(lambda x: 5.0)(x) == 0
    assert derivative(lambda x: x)(x) == 1
    assert derivative(lambda x: x / 2)(3) == 0.5
    assert derivative(squares_in_place)(x) == 6 and x == 3


def test_values_and_shapes_against_closed_forms():
    def f(x):
        return np.sin(MATRIX @ x)

    J = np.cos(MATRIX @ X)[:, None] * MATRIX
    H = -np.sin(MATRIX @ X)[:, None, None] * MATRIX[:, :, None] * MATRIX[:, None, :]
    assert_allclose(jacobian(f)(X), J, strict=True)
    assert_allclose(hessian(f)(X), H, strict=True)
    assert_allclose(jvp(f, (X,), (X,)), [f(X), J @ X], strict=True)
    assert_allclose(vjp(f, X)[1](X[:2])[0], X[:2] @ J, strict=True)
    assert_allclose(hvp(lambda x: f(x).sum(), X, X), H.sum(0) @ X, strict=True)


@pytest.mark.parametrize(("outer", "inner"), [((), ()), ((2,), (3, 1)), ((5, 8), (2,)), ((0,), (2,)), ((40,), (0,))])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_jacobians_wide_tall_and_empty(outer, inner, dtype):
    weights, x = np.random.default_rng(0).normal(size=outer + inner).astype(dtype), np.ones(inner, dtype)
    found = jacobian(lambda x: np.sum(weights * x, tuple(range(len(outer), weights.ndim))))(x)
    assert_array_equal(found, weights, strict=True)


def test_argnums_and_keywords():
    def f(a, label, b, *, scale=1):
        return scale * a * b**2

    assert grad(f, 2)(2.0, "text", 3.0, scale=2) == grad(f, -1)(2.0, None, 3.0, scale=2) == 24
    assert value_and_grad(f, (2, 0))(2.0, None, 3.0) == (18, (12, 9))
    assert hessian(f, (0, 2))(2.0, None, 3.0) == ((0, 6), (6, 4))
    assert grad(lambda a, b: a * b * b, (0, 1))(*[leaf(2.0)] * 2) == (4, 8)


Point = collections.namedtuple("Point", "x y")
TREE = {"w": [np.float32([1, 2]), (3.0,)], "p": Point(2, np.ones((2, 2))), "none": []}


def of_tree(tree):
    return np.sum(tree["w"][0] ** 2) * tree["w"][1][0] + tree["p"].x ** 3


def test_gradients_are_nested_like_the_arguments():
    found = grad(of_tree)(TREE)
    assert type(found["p"]) is Point and type(found["w"]) is list and type(found["w"][1]) is tuple
    for ours, expected in zip(leaves(found), [np.float32([6, 12]), 5.0, 12.0, np.zeros((2, 2))], strict=True):
        assert_array_equal(ours, expected, strict=True)


def test_tangents_are_matched_by_key_and_second_derivatives_nest_twice():
    tangent = {"none": [], "p": Point(1, np.ones((2, 2))), "w": [np.array([1, 0]), (0,)]}
    assert jvp(of_tree, (TREE,), (tangent,)) == (23, 18)
    assert [x.tolist() for x in leaves(hvp(of_tree, TREE, tangent))[:3]] == [[6, 0], 2, 12]
    assert_array_equal(hessian(of_tree)(TREE)["w"][0]["w"][1][0], [2, 4])


@pytest.mark.parametrize("wrap", [lambda f: f, checkpoint])
def test_outputs_that_repeat_overlap_or_are_constant(wrap):
    @wrap
    def f(x):
        y = np.sin(x)
        return {"all": y, "again": y, "first": y[0], "input": x, "constant": 2.0, "index": np.argmax(x)}

    expected = [np.cos(X), np.cos(X), np.cos(X[0]), np.ones(3), 0, 0]
    rows = [block.sum(-1) for block in leaves(jacobian(f)(X))]
    for found in (leaves(jvp(f, (X,), (np.ones(3),))[1]), rows):
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours, theirs)
    out, pullback = vjp(f, leaf(X))
    pulled = pullback({key: np.ones(y.shape) for key, y in out.items()})[0]
    assert_allclose(pulled.numpy(), np.cos(X) * [3, 2, 2] + 1)


def test_a_pullback_is_reusable_and_its_results_are_independent():
    x, seed = X.copy(), np.ones(3)
    out, pullback = vjp(lambda a, b: np.exp(a + b), x, np.zeros(3))
    x[:] = out[:] = 0
    for _ in range(2):
        (leaf(1.0) * 2).backward()
        for part in pullback(seed):
            assert_allclose(part, np.exp(X))
            part[:] = 0


def test_tangents_and_cotangents_can_be_differentiated():
    assert gradcheck(lambda x, v: jvp(np.sin, (x,), (v * v,)), X, X)
    assert gradcheck(lambda x, v: hvp(lambda x: np.sum(x**3), x, v), X, X)
    pullback = vjp(np.sin, X)[1]
    assert_allclose(jacobian(lambda g: pullback(g)[0])(X), np.diag(np.cos(X)))


def test_a_loss_on_a_derivative_trains_a_model():
    model, x = nn.MLP([1, 3, 1], rng=0), X[:, None]
    w1, b1, w2, _ = model.parameters()
    np.sum(grad(lambda x: model(x).sum())(x) ** 2).backward()
    by_hand = gradient(lambda w: ((1 - np.tanh(x @ w + b1.data) ** 2) * w @ w2.data) ** 2, w1.data)
    assert_allclose(w1.grad, by_hand)


def test_results_plug_into_scipy():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    assert_allclose(hessian(rosenbrock)(X), optimize.rosen_hess(X))
    fit = optimize.minimize(
        value_and_grad(rosenbrock), X, jac=True, hessp=lambda x, v: hvp(rosenbrock, x, v), method="trust-ncg"
    )
    assert_allclose(fit.x, 1, atol=1e-3)


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: grad(np.sin)(X), ValueError, r"scalar.*\(3,\).*jacobian"),
        (lambda: grad(lambda x: (x, x))(1.0), ValueError, "tuple"),
        (lambda: grad(lambda x: None)(1.0), TypeError, "return statement"),
        (lambda: grad(np.sin, 1)(1.0), TypeError, "argnums"),
        (lambda: grad(np.add, (0, -2))(1.0, 1.0), TypeError, "argnums"),
        (lambda: grad(lambda x: float(x))(1.0), TypeError, "lose the gradient"),
        (lambda: grad(lambda x: np.asarray(x).sum())(X), TypeError, "lose the gradient"),
        (lambda: jvp(np.sin, X, X), TypeError, "tuples"),
        (lambda: jvp(np.sin, (X,), (X[:2],)), ValueError, r"\(2,\).*\(3,\)"),
        (lambda: jvp(of_tree, (TREE,), ({"w": 1},)), ValueError, "same keys"),
        (lambda: vjp(np.sin, X)[1](1.0), ValueError, r"\(\).*\(3,\)"),
    ],
)
def test_misuse_is_named(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def writes(x):
    y = x * 2
    y[0] = y[1] * y[2]
    y[1:] *= y[:2]
    return y


def masks(x):
    return np.where(x > 0, np.sqrt(x), 0)


@pytest.mark.parametrize(
    "use",
    [
        lambda wrap, x: wrap(writes)(x),
        lambda wrap, x: wrap(masks)(x),
        lambda wrap, x: wrap(lambda x: wrap(np.sin)(x) * x)(x),
        lambda wrap, x: wrap(lambda y, *, by: y * by * x)(np.exp(x), by=x),
        lambda wrap, x: np.concatenate(wrap(lambda x: (np.sin(x), x[:2] ** 2, x))(x)),
        lambda wrap, x: wrap(grad(lambda x: np.sum(x**4)))(x),
        lambda wrap, x: np.where(x > 0, wrap(np.sqrt)(x), 0),
        lambda wrap, x: wrap(lambda x: (x * x, np.sqrt(x)))(x)[0],
    ],
    ids=["writes", "masks", "nested", "closure", "several", "grad inside", "masked outside", "unused output"],
)
@np.errstate(all="ignore")
def test_checkpoint_changes_no_derivative(use):
    for transform in (lambda f: lambda x: gradient(f, x), jacobian, hessian):
        found, expected = (transform(lambda x, wrap=wrap: use(wrap, x))(X) for wrap in (checkpoint, lambda f: f))
        assert_allclose(found, expected, atol=1e-14, equal_nan=False)


def test_checkpoint_replays_the_weights_and_the_randomness_of_the_forward_pass():
    w, rng = leaf(np.ones(20)), np.random.default_rng(0)
    out = checkpoint(lambda x: x * w * w * rng.random(20))(np.ones(20))
    w.data[...] = 0
    out.sum().backward()
    assert_allclose(w.grad, 2 * out.data)


def test_checkpoint_saves_memory():
    def block(x):
        for _ in range(8):
            x = np.tanh(x)
        return x

    def peak(block):
        y = leaf(np.ones(20_000))
        with Memory() as memory:
            for _ in range(8):
                y = block(y)
            y.sum().backward()
        return memory.peak

    assert peak(checkpoint(block)) < peak(block) / 2


def test_vjp_and_jvp_hand_back_aux():
    def f(x):
        return x**2, {"total": x.sum()}

    out, pullback, aux = vjp(f, X, has_aux=True)
    assert_allclose([out, pullback(np.ones(3))[0]], [X**2, 2 * X])
    _, tangent, also = jvp(f, (X,), (X,), has_aux=True)
    assert_allclose(tangent, 2 * X**2)
    assert aux == also == {"total": X.sum()} and type(aux["total"]) is np.ndarray


@pytest.mark.parametrize("n", [5, 400])  # one chunk of rows, and several
@pytest.mark.parametrize(
    "f",
    [
        lambda x, A: np.tanh(A @ x) * x - x**3,
        lambda x, A: np.sin(x @ A.astype(np.float32)) * x[0] + x[::-1],
        lambda x, A: (np.exp(x)[None] * x.sum()).reshape(-1, 1) / 2,
        lambda x, A: np.where(x > 0, np.log(abs(x) * (x > 0)), A.dot(np.ones(len(x))) * x),
        lambda x, A: np.exp(1j * x) * (A @ x),
    ],
)
def test_a_jacobian_that_starts_as_a_diagonal_matches_its_columns(f, n):
    rng = np.random.default_rng(0)
    x, A = rng.normal(size=n), rng.normal(size=(n, n)) / n
    with np.errstate(all="ignore"):
        found = jacobian(f)(x, A)
        for k in (0, 3, n - 1):
            assert_allclose(found[..., k], jvp(lambda x: f(x, A), (x,), (np.eye(n)[k],))[1], atol=1e-12)


@pytest.mark.parametrize("a, b", [((300, 1, 3), (40, 3)), ((900, 1, 4), (8, 4)), ((90, 20, 1), (90, 1, 32))])
def test_points_broadcast_in_short_rows_give_numpys_numbers_and_layout(a, b):
    x, y = (np.random.default_rng(k).normal(size=shape) for k, shape in enumerate((a, b)))
    for ours, theirs in (Tensor(x) - y, x - y), (y - Tensor(x), y - x):
        assert_array_equal(ours.numpy(), theirs)
        assert ours.strides == theirs.strides
    if len(x) == len(y):
        assert_array_equal(vmap(np.multiply)(x, y), x * y)


def twice(x, y):
    return [np.sort(np.tile(x + y, 30))] * 2


@pytest.mark.parametrize(
    "f", [lambda x, y: MATRIX.T @ MATRIX @ (x + y), lambda x, y: np.ones(3) * (x + y).sum(), twice]
)
def test_the_blocks_of_a_jacobian_are_writable_and_share_nothing(f):
    blocks = leaves(jacobian(f, (0, 1))(X, X))
    assert all(block.flags.writeable for block in blocks)
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(blocks, 2))


@pytest.mark.parametrize("width", [2, 3, 6])
def test_lengths_and_gathers_of_many_short_rows(width):
    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(50, width)), rng.integers(-50, 50, size=(100, 100))
    value, found = value_and_grad(lambda x: np.linalg.norm(x[rows], axis=-1).sum() + x[rows].mean(-1).sum())(x)
    sizes, counts = np.linalg.norm(x, axis=1, keepdims=True), np.bincount(rows.ravel() % 50)[:, None]
    assert_allclose(value, (counts * (sizes + x.mean(1, keepdims=True))).sum())
    assert_allclose(found, counts * (x / sizes + 1 / width))
