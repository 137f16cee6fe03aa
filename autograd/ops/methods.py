"""The methods of ufuncs, such as `np.add.outer` and `np.multiply.reduce`."""

from collections.abc import Callable

import numpy as np

from autograd.engine.dispatch import FUNCTIONS
from autograd.graph import Array
from autograd.ops import choices, complexes, constants, elementwise, reductions, scans, special  # noqa: F401  (their ufuncs)
from autograd.ops.arguments import Axis, DType, as_array, as_dtype
from autograd.ops.shapes import shaped


def _outer(ufunc: np.ufunc) -> Callable[..., Array]:
    def outer(A: Array, B: Array) -> Array:
        A, B = as_array(A), as_array(B)
        return ufunc(shaped(A, A.shape + (1,) * B.ndim), B)

    return outer


def _along_the_first_axis(function: Callable[..., Array]) -> Callable[..., Array]:
    def method(array: Array, axis: Axis = 0, dtype: DType = None, **options: object) -> Array:
        if dtype is None:
            return function(array, axis, **options)
        return as_dtype(function(as_dtype(array, dtype), axis, **options), dtype)

    return method


_BINARY = [f for f in FUNCTIONS if isinstance(f, np.ufunc) and f.nin == 2 and f.nout == 1 and f.signature is None]
FUNCTIONS.update({ufunc.outer: _outer(ufunc) for ufunc in _BINARY})

FUNCTIONS[np.add.reduce] = _along_the_first_axis(reductions.sum_)
FUNCTIONS[np.multiply.reduce] = _along_the_first_axis(scans.prod)
FUNCTIONS[np.maximum.reduce] = _along_the_first_axis(reductions.max_)
FUNCTIONS[np.minimum.reduce] = _along_the_first_axis(reductions.min_)
FUNCTIONS[np.logaddexp.reduce] = _along_the_first_axis(special.log_of_summed_exp)
FUNCTIONS[np.add.accumulate] = _along_the_first_axis(scans.cumsum)
FUNCTIONS[np.multiply.accumulate] = _along_the_first_axis(scans.cumprod)
