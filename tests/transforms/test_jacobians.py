"""However a Jacobian's rows are carried, each equals a backward pass of its own."""

import numpy as np
import pytest
from helpers import Memory, row_by_row
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from op_table import TABLE
from programs import programs

from autograd import Primitive, Tensor, grad, hessian, jacobian, jit, jvp, vmap
from autograd.engine.trees import leaves
from autograd.transforms import jacobians
from autograd.transforms.jacobians import dense, sparse

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

rng = np.random.default_rng(0)
DATA, SQUARE = rng.normal(size=(7, 5)), rng.normal(size=(60, 60)) / 8


def assert_as_row_by_row(f, *arrays):
    digits = min(np.finfo(x.dtype).precision for x in arrays)
    tolerance = 10.0 ** -(0.6 * digits)
    found = jacobian(f, range(len(arrays)))(*arrays)
    for ours, theirs in zip(found, row_by_row(f, *arrays), strict=True):
        scale = np.max(abs(theirs), initial=1, where=np.isfinite(theirs))
        assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale, strict=True)


@pytest.fixture
def short_cuts(monkeypatch):
    """Have the smallest problems go backwards, sparse and factored, in several chunks."""
    monkeypatch.setattr(sparse, "ROWS_A_LAYER", 0)
    monkeypatch.setattr(dense, "SMALL", 0)
    monkeypatch.setattr(jacobians, "CHUNK", 16)
    monkeypatch.setattr(jacobians, "_forwards", lambda *args: None)


def check_behind_a_stencil(f, arrays, mix):
    def flat(*variables):
        supply = iter(variables)
        ys = leaves(f(*[next(supply) if x.dtype.kind == "f" else Tensor(x) for x in arrays]))
        y = np.concatenate([np.zeros(3), *[(y + 0).real for y in ys if hasattr(y, "shape")]], axis=None)[-24:]
        return np.cumsum(y) if mix else y[1:] - 2 * y[:-1]

    if floats := [x for x in arrays if x.dtype.kind == "f"]:
        assert_as_row_by_row(flat, *floats)


@pytest.mark.parametrize("row", TABLE, ids=repr)
def test_each_op_takes_layers_and_factors(row, short_cuts):
    for seed in range(3):
        check_behind_a_stencil(*row.sample(seed), mix=seed == 2)


@given(programs())
def test_random_programs_take_layers(case):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse, "ROWS_A_LAYER", 0)
        check_behind_a_stencil(*case, mix=False)


def pair_energy(x):
    points = x.reshape(-1, 3)
    return np.sum(1 / np.sqrt(np.sum((points[:, None] - points) ** 2, axis=-1) + 1))


def network_loss(w):
    return np.mean((np.tanh(DATA.astype(w.dtype) @ w[:50].reshape(5, 10)) @ w[50:] - 1) ** 2)


def diffusion(u):
    for _ in range(6):
        u = u + 0.1 * np.tanh(np.roll(u, 1) + np.roll(u, -1) - 2 * u)
    return u


def with_boundaries(u):
    new = np.zeros_like(u)
    new[1:-1] = u[2:] * u[:-2]
    new[np.arange(40) // 2] = u[20:]
    new[::3] += u[7]
    return new


FUNCTIONS = {
    "phases": lambda x: np.mean(np.sin(x - x[:, None]), axis=1),
    "nearest": lambda x: np.max(x[:, None] * x[::-1], axis=0),
    "lengths": lambda x: np.linalg.norm(x[:, None, None] - x.reshape(4, 15), axis=(1, -1), keepdims=True).ravel(),
    "softmax": lambda x: np.exp(x) / np.sum(np.exp(x)),
    "pairs": grad(pair_energy),
    "network": grad(network_loss),
    "regression": grad(lambda x: np.sum(np.log1p(np.exp(np.tile(SQUARE, (6, 1)).astype(x.dtype) @ x)))),
    "residual": lambda x: x + np.tanh(SQUARE @ (x + np.tanh(SQUARE @ x))),
    "products": lambda x: np.stack([x[:30].reshape(10, 3) @ x[30:39].reshape(3, 3), x[30:].reshape(3, 10).T]),
    "diffusion": diffusion,
    "boundaries": with_boundaries,
    "complex inside": lambda x: abs(np.exp(1j * x[1:]) * x[:-1] + 2),
    "unused roots": lambda x: np.where(x > 0, np.sqrt(x), 0)[1:] * x[:-1],
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("chunk", [jacobians.CHUNK, 100])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_scientific_functions(name, chunk, dtype, monkeypatch):
    monkeypatch.setattr(jacobians, "CHUNK", chunk)
    assert_as_row_by_row(FUNCTIONS[name], rng.normal(size=60).astype(dtype))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_scientific_functions_under_jit_and_vmap(name):
    f, points = FUNCTIONS[name], np.random.default_rng(1).uniform(0.1, 1, size=(3, 60))
    expected, compiled = [row_by_row(f, x)[0] for x in points], jit(jacobian(f))
    assert_allclose([compiled(x) for x in points], expected, atol=1e-10)
    assert_allclose(vmap(jacobian(f))(points), expected, atol=1e-10)


def test_pairs_are_not_written_out_for_each_row(monkeypatch):
    sizes, take = [], dense.Dense.take
    monkeypatch.setattr(dense.Dense, "take", lambda self, node: sizes.append(node.out.size) or take(self, node))
    x = rng.normal(size=600)
    found = hessian(pair_energy)(x)
    assert max(sizes) == x.size
    assert_allclose(found @ x, jvp(grad(pair_energy), (x,), (x,))[1])


def test_layers_of_a_large_array_stay_few():
    weights = rng.normal(size=(200, 500))

    def f(x):
        return np.sum(diffusion(x[:, None] * weights), axis=1)

    with Memory() as memory:
        jacobian(f)(rng.normal(size=200))
    assert memory.peak < 150 * weights.nbytes


def test_layers_do_not_pile_up_at_a_value_with_many_uses():
    def f(x):
        y = sum(np.cos(k) * x[k : k + 700] for k in range(300))
        for _ in range(4):
            y = (np.roll(y, 1) + y + np.roll(y, -1)) / 3
        return y

    x = rng.normal(size=1000)
    with Memory() as memory:
        found = jacobian(f)(x)
    assert memory.peak < 10 * found.nbytes
    assert_allclose(found @ x, f(x))


@pytest.mark.parametrize("before", [np.positive, np.cumsum])
@pytest.mark.parametrize(("dtype", "uses"), [(np.float16, 3000), (np.float32, 10_000)])
def test_a_sum_over_many_uses_does_not_drift(dtype, uses, before, monkeypatch):
    monkeypatch.setattr(dense, "SMALL", 0)
    found = jacobian(lambda x: before(sum(0.1 * x for _ in range(uses))))(np.zeros(3, dtype))
    assert_allclose(np.diag(found), uses * float(dtype(0.1)), rtol=max(np.finfo(dtype).eps, 1e-5))


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: 1e-10 * np.tile(SQUARE, (5, 5)) @ (x * 1e308 + x * 1e308), np.full(300, 1e-300)),
        (lambda x: np.prod(x, 1) * 1e-30, np.tile(np.float32([1e-30, 1e20, 1e20]), (30, 1))),
    ],
)
def test_slopes_that_overflow_apart_from_their_rows(f, x):
    assert_allclose(jacobian(f)(x), row_by_row(f, x)[0], rtol=1e-5)


@pytest.mark.parametrize(("dtype", "level"), [(np.float32, 60), (np.float64, 500)])
def test_slopes_that_underflow_apart_from_their_rows(dtype, level, monkeypatch):
    monkeypatch.setattr(dense, "SMALL", 0)
    x = rng.normal(size=(5, 5))
    shares = np.exp(x) / np.exp(x).sum(0)
    found = hessian(lambda w: np.sum(np.log(np.sum(np.exp((x + level).astype(dtype) + w[:, None]), axis=0))))
    assert_allclose(found(np.zeros(5, dtype)), np.diag(shares.sum(1)) - shares @ shares.T, atol=1e-4)


def test_a_rule_of_the_users_sees_each_rows_own_gradient():
    clipped = Primitive(np.positive, lambda g, out, x: np.clip(g, -1, 1))
    matrix = rng.normal(size=(150, 150))
    assert_array_equal(jacobian(lambda x: matrix @ clipped(x))(matrix[0]), np.clip(matrix, -1, 1))
