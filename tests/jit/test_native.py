"""The native back end on arrays that are large enough to be fused, cut into chunks and shared among threads."""

import itertools
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from op_table import TABLE
from test_jit_table import check_compiled

from autograd import Tensor, adapt, grad, hessian, jacobian, jit, value_and_grad
from autograd.jit.native import schedule

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def native(f, **options):
    return jit(f, backend="numba", **options)


@pytest.mark.parametrize("row", TABLE, ids=repr)
def test_each_op_can_be_cut_into_chunks(row, monkeypatch):
    for name, value in {"CHUNK": 4, "WORTH_CHUNKS": 0, "WORTH_CHUNKS_BESIDE_BLAS": 0}.items():
        monkeypatch.setattr(schedule, name, value)
    check_compiled(*row.sample(3), "numba")


def with_a_new_inside(a, b):
    a = a.copy()
    a[1:-1, 1:] = b[2:, :-1] - a[:-2, 1:]
    return a


def with_a_row_added_to(a, b):
    a = a * 1
    a[1] += a[0] * b[-1]
    return a


# Each takes two matrices of one shape, and gives a third.
MOVES = [
    lambda a, b: a * b - 0.5,
    lambda a, b: np.tanh(a) + np.exp(-b * b),
    lambda a, b: np.where(a > 0.123, a, 0.1 * b),
    lambda a, b: a / np.sqrt(1 + (b * b).sum(1, keepdims=True)),
    lambda a, b: a - b.mean(0),
    lambda a, b: a * np.cos(b.mean()),
    lambda a, b: a - b.max(1)[:, None],
    lambda a, b: a[::-1] + b[:, ::-1],
    lambda a, b: np.roll(a, 1, 0) - np.roll(b, -2, 1),
    lambda a, b: np.concatenate([a[3:], b[:3]]),
    lambda a, b: np.concatenate([a[:, :1], a[:, 1:] - b[:, :-1]], 1),
    lambda a, b: np.pad(a[2:, 1:-1] + a[:-2, 1:-1] - b[1:-1, 2:], 1),
    lambda a, b: a.T.reshape(a.shape) + b,
    lambda a, b: (a.T * b[:, 0]).T,
    lambda a, b: a @ (a.T @ b) / a.size,
    lambda a, b: a + np.outer(a @ b[0], b[:, 0] @ a) / a.size,
    lambda a, b: np.stack([a, b], -1).prod(-1),
    lambda a, b: np.cumsum(a, 0) / len(a) + b[np.arange(len(b)) // 2],
    lambda a, b: ((a[:, None, :3] - b[None, :40, :3]) ** 2).sum(-1).mean(1, keepdims=True) / 9 + a,
    with_a_new_inside,
    with_a_row_added_to,
]


@given(
    st.sampled_from([(257, 67), (4096, 32), (9001, 3), (48, 700), (320, 320)]),
    st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=5),
    st.sampled_from("CF"),
)
def test_large_random_programs_compile(shape, moves, order):
    def f(*values):
        for move, i, j in moves:
            values = move(values[i % len(values)], values[j % len(values)]), *values
        return values[0], (values[0] * values[1]).mean()

    rng = np.random.default_rng(0)
    check_compiled(f, [rng.uniform(-1, 1, shape), rng.uniform(-1, 1, shape).copy(order)], "numba")


ODD = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, np.inf, -np.inf, np.nan, 1e-40, 1e38]
ON_ODD_NUMBERS = {
    **{f.__name__: lambda x, y, f=f: f(x) for f in (np.sign, np.abs, np.negative, np.sqrt, np.floor, np.rint, np.log)},
    **{f.__name__: f for f in (np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum, np.fmax)},
    **{f"x ** {n}": lambda x, y, n=n: x**n for n in (0, 0.5, -0.5, 1, -1, 2, -2, 3)},
    "comparisons": lambda x, y: np.stack([x < y, x >= y, x == y, x != y, np.isfinite(x), np.isinf(x)]) * x,
    "clip": lambda x, y: np.clip(x, -0.0, 0.0) * np.clip(y, x, 1),
    "relu": lambda x, y: np.maximum(x, 0) * np.minimum(0, y),
    "1 / sign": lambda x, y: 1 / np.sign(x),
    "x + 0": lambda x, y: (x + 0) * (y * 1),
    "x * 0": lambda x, y: x * 0,
    "sum": lambda x, y: np.stack([x, y]).sum(0),
    "long max": lambda x, y: np.stack([x, y] * 9, -1).max(-1) + 0,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ON_ODD_NUMBERS)
def test_nan_infinity_and_signed_zero_are_as_in_numpy(name, dtype):
    f, (x, y) = ON_ODD_NUMBERS[name], np.array([*itertools.product(ODD, ODD)], dtype).T.copy()
    fast = native(f)
    fast(np.ones_like(x), np.ones_like(y))
    got, expected = fast(x, y), f(x, y)
    assert fast.traces == 1
    assert_allclose(got, expected, rtol=4 * np.finfo(dtype).eps, strict=True)
    assert_array_equal(np.signbit(got)[expected == expected], np.signbit(expected)[expected == expected])


def test_an_index_is_checked_on_every_call():
    f = native(lambda x, rows: (x[rows] * 2).sum())
    assert [f(np.arange(4.0), np.array(rows)) for rows in ([0, 1], [3, -2])] == [2, 10]
    with pytest.raises(IndexError, match="out of bounds"):
        f(np.arange(4.0), np.array([0, 4]))


def test_a_diagonal_seed_gives_the_same_derivatives():
    A, x = np.random.default_rng(0).normal(size=(2, 40, 40))
    for f in jacobian(lambda x: np.tanh(A @ x) * x), hessian(lambda x: np.log1p((A @ x) ** 2).sum()):
        fast = native(f)
        for point in x[:3]:
            assert_allclose(fast(point), f(point), rtol=1e-9, atol=1e-12)
        assert fast.traces == 1


def test_a_long_loop_of_single_numbers_is_one_native_call():
    def swing(angle):
        speed = 0
        for _ in range(300):
            speed = speed - 0.01 * np.sin(angle)
            angle = angle + 0.01 * speed
        return angle

    fast = native(grad(swing))
    assert_allclose([fast(np.array(1.0)), fast(np.array(0.3))], [grad(swing)(1.0), grad(swing)(0.3)])
    assert len(fast.source.partition("def ")[2].splitlines()) < 6


def test_exact_code_gives_the_very_same_bits():
    def f(W, x):
        h = np.tanh(x @ W) ** 3 / 7
        return (np.sqrt(h * h + 0.1) * x[:, :1]).mean() + h.sum(0).var() ** 1.5

    rng, fast = np.random.default_rng(0), native(value_and_grad(f), exact=True)
    for _ in range(3):
        W, x = rng.normal(size=(30, 50)), rng.normal(size=(2000, 30))
        for got, expected in zip(fast(W, x), value_and_grad(f)(W, x), strict=True):
            assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_loop_that_fills_rows_takes_memory_in_proportion(backend):
    def filled(x):
        rows = np.zeros((count, 512))
        for i in range(1, count):
            rows[i] = np.sin(rows[i - 1]) + x
        return (rows * rows).sum()

    peaks = []
    for count in 10, 30, 120:  # noqa: B007  the first only loads the compiler
        f = grad(adapt(filled))
        tracemalloc.start()
        fast = jit(f, backend=backend)
        fast(np.ones(512))
        got = fast(np.arange(512.0))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert_allclose(got, f(np.arange(512.0)))
    assert peaks[2] < 5 * peaks[1]


def test_state_is_updated_once_all_guards_have_passed():
    total = Tensor(np.zeros(300_000))

    def add(x):
        total.data += x
        if x.sum() > 0:
            total.data *= 2

    fast = native(add)
    for x in 1, 1, -1, -1, 1:
        fast(np.full(total.size, float(x)))
    assert_array_equal(total.data, 10)


SUMS = """
import os, numpy as np, autograd
x = np.random.default_rng(0).normal(size=(3001, 130)).astype(np.float32)
f = autograd.jit(lambda x: (np.exp(x) * x).sum(0) + (x * x).sum(), backend="numba")
f(x)
results = {f(x).tobytes() for _ in range(100)}
assert len(results) == 1 and "shared among the cores" in f.source
if hasattr(os, "fork"):
    if not (child := os.fork()):
        g = autograd.jit(f.__wrapped__, backend="numba")
        g(x)
        os._exit({f(x).tobytes(), g(x).tobytes()} != results)
    assert os.waitpid(child, 0)[1] == 0
print(results)
"""


def test_results_depend_on_neither_timing_nor_threads_nor_a_fork():
    def run(threads):
        environment = {**os.environ, "OMP_NUM_THREADS": threads}
        return subprocess.run(
            [sys.executable, "-c", SUMS], env=environment, capture_output=True, check=True, timeout=99
        )

    assert run("1").stdout == run("8").stdout


def test_a_product_with_the_users_identity_matrix_still_spreads_nan():
    def f(M):
        return np.eye(3) @ M, jacobian(np.sin)(M[1])

    compiled, M = jit(f, backend="numba"), np.ones((3, 3))
    compiled(M)
    M[0, 0] = np.inf
    assert_array_equal(compiled(M)[0], f(M)[0])
