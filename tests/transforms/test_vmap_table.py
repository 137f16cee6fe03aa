"""Every row of the property table, and random programs, batched: by `vmap`, and by `jacobian`'s one sweep."""

import numpy as np
import pytest
from helpers import row_by_row
from hypothesis import given
from numpy.testing import assert_allclose
from op_table import TABLE
from programs import programs

from autograd import Tensor, grad, jacobian, vmap
from autograd.engine.trees import leaves
from autograd.transforms import jacobians
from autograd.transforms.vmap import mapping

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def numbers(f):
    return lambda *arrays: [
        np.positive(y + 0) for y in leaves(f(*arrays)) if hasattr(y, "shape") or isinstance(y, float)
    ]


def assert_same(ours, theirs, arrays):
    tolerance = 3e-4 if any(x.dtype.char in "fF" for x in arrays) else 1e-9
    for a, b in zip(leaves(ours), leaves(theirs), strict=True):
        assert_allclose(np.asarray(a), np.asarray(b), rtol=tolerance, atol=tolerance, strict=True)


def check_batched(f, arrays, rng):
    f, axes = numbers(f), [0, *[[0, None][rng.integers(2)] for _ in arrays[1:]]]
    rng.shuffle(axes)
    scales = [np.array([1, 0.97, 0.94] if x.dtype.kind != "i" else [1] * 3, x.dtype) for x in arrays]
    stacks = [x if axis is None else np.multiply.outer(k, x) for x, k, axis in zip(arrays, scales, axes, strict=True)]
    floats = tuple(i for i, x in enumerate(arrays) if x.dtype.kind in "fc")

    def looped(f):
        def call(*xs):
            rows = [f(*[x if axis is None else x[row] for x, axis in zip(xs, axes, strict=True)]) for row in range(3)]
            return [np.stack(ys) for ys in zip(*rows, strict=True)]

        return call

    def total(f):
        return lambda *xs: sum(
            np.sum(np.sin(y.real + 0.0)) for y in f(*[x if isinstance(x, Tensor) else Tensor(x) for x in xs])
        )

    assert_same(vmap(f, axes)(*map(Tensor, stacks)), looped(f)(*map(Tensor, stacks)), arrays)
    if floats:
        assert_same(grad(total(vmap(f, axes)), floats)(*stacks), grad(total(looped(f)), floats)(*stacks), arrays)
        assert_same(vmap(grad(total(f), floats), axes)(*stacks), looped(grad(total(f), floats))(*stacks), arrays)


@pytest.mark.parametrize("row", TABLE, ids=repr)
def test_each_op_is_batched(row, monkeypatch):
    loops, loop = [], mapping._looped
    monkeypatch.setattr(mapping, "_looped", lambda *args: loops.append(args) or loop(*args))
    for seed in range(2):
        function, arrays = row.sample(seed)
        try:
            check_batched(function, arrays, np.random.default_rng(seed))
        except ValueError as error:  # the size of its result depends on the numbers
            assert "can't stack" in str(error) and row.name in ("nonzero", "where")
    assert not loops or row.name in LOOPS


LOOPS = "Dropout", "nan_to_num", "nonzero", "where"  # random, with fills that differ by row, or of several sizes


@given(programs())
def test_random_programs_are_batched(case):
    check_batched(*case, np.random.default_rng(0))


def check_jacobian(f, arrays):
    floats = [x for x in arrays if x.dtype.kind == "f"]

    def flat(*variables):
        supply = iter(variables)
        ys = numbers(f)(*[next(supply) if x.dtype.kind == "f" else Tensor(x) for x in arrays])
        return np.concatenate([np.zeros(2), *[y.real for y in ys]], axis=None)[-9:] * 1.0

    assert_same(jacobian(flat, range(len(floats)))(*floats), row_by_row(flat, *floats), arrays)


@pytest.mark.parametrize("row", TABLE, ids=repr)
def test_each_op_takes_many_gradients_at_once(row, monkeypatch):
    loops, loop = [], jacobians._one_by_one
    monkeypatch.setattr(jacobians, "_one_by_one", lambda *args: loops.append(len(args[2])) or loop(*args))
    for seed in range(3):
        check_jacobian(*row.sample(seed))
    assert max(loops, default=0) < jacobians.FEWEST_ROWS or row.name == "linalg.qr"  # its unused columns make NaN


@given(programs())
def test_random_programs_take_many_gradients_at_once(case):
    check_jacobian(*case)
