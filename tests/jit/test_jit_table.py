"""The table of ops and the random programs, compiled against eager."""

import os

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from op_table import TABLE, is_accepted, takes_complex
from programs import programs

from autograd import Tensor, jit, vjp
from autograd.engine.trees import leaves

DEEP = os.environ.get("HYPOTHESIS_PROFILE") == "deep"


def check_compiled(f, arrays, backend):
    def values_and_gradients(*arrays):
        floats = [x for x in arrays if x.dtype.kind in "fc"]

        def of_floats(*variables):
            supply = iter(variables)
            results = leaves(f(*[next(supply) if x.dtype.kind in "fc" else Tensor(x) for x in arrays]))
            return [y for y in results if isinstance(y, Tensor | np.ndarray | np.generic) and y.dtype.kind in "fc"]

        outputs, pullback = vjp(of_floats, *floats)
        return outputs, pullback([np.cos(y) for y in outputs])

    fast = jit(values_and_gradients, backend=backend)
    tolerance = 2e-4 if any(x.dtype.char in "fF" for x in arrays) else 1e-10
    for scale in (1, 0.9):  # the second call replays the program on other numbers
        scaled = [np.asarray(x * scale) if x.dtype.kind in "fc" else x for x in arrays]
        with np.errstate(all="ignore"):
            expected, got = leaves(values_and_gradients(*scaled)), leaves(fast(*scaled))
        assert fast.programs
        for ours, theirs in zip(got, expected, strict=True):
            assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


BACKENDS = pytest.mark.parametrize("backend", ["numpy", "numba"])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@BACKENDS
@pytest.mark.parametrize("row", TABLE, ids=repr)
def test_each_op_compiles(row, backend):
    for seed in range(8 if DEEP else 2):
        check_compiled(*row.sample(seed), backend)


@BACKENDS
@pytest.mark.parametrize("row", [*filter(takes_complex, TABLE)], ids=repr)
def test_each_op_compiles_on_complex_numbers(row, backend):
    cases = (case for case in map(row.on_complex().sample, range(20)) if is_accepted(*case))
    check_compiled(*next(cases), backend)


@BACKENDS
@given(programs())
def test_random_programs_compile(backend, case):
    check_compiled(*case, backend)


def test_a_function_may_ask_whether_two_arguments_are_one_array():
    compiled, x = jit(lambda a, b: a * (1 if a is b else 2)), np.ones(3)
    assert [compiled(x, y)[0] for y in (x.copy(), x, x.copy(), x)] == [2, 1, 2, 1]
    compiled = jit(lambda y: y * (1 if y is x else 2))
    assert [compiled(y)[0] for y in (x.copy(), x, x.copy(), x)] == [2, 1, 2, 1]


def test_a_reshaped_slice_of_compiled_state_can_still_be_read():
    W = Tensor(np.arange(16.0).reshape(4, 4))
    compiled = jit(lambda x: W[:, 1:].reshape(-1) * x[0])
    for x in np.ones(4), np.ones(2), np.ones(2):
        assert np.array_equal(compiled(x).numpy(), W.numpy()[:, 1:].reshape(-1))
