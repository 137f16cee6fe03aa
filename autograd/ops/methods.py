"""The methods of ufuncs, such as `np.add.outer` and `np.multiply.reduce`."""

from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd.engine.dispatch import FUNCTIONS
from autograd.graph import Array
from autograd.ops import choices, complexes, constants, elementwise, reductions, scans, special, ties  # noqa: F401  (their ufuncs)
from autograd.ops.arguments import Axis, DType, as_array, as_dtype, refuse
from autograd.ops.shapes import shaped
from autograd.tensor import Primitive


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


def _running(ufunc: np.ufunc) -> Callable[..., Array]:
    """A running maximum or minimum takes each element from the last place where a record was set."""

    def records(x: np.ndarray, axis: int) -> np.ndarray:
        places = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis))
        return np.maximum.accumulate(np.where((x == ufunc.accumulate(x, axis)) | (x != x), places, 0), axis)

    latest = Primitive(records, along="axis")

    def accumulate(array: Array, axis: int = 0) -> Array:
        axis = normalize_axis_index(axis, array.ndim)
        return np.take_along_axis(array, ties.ranked(lambda x: latest(x, axis=axis), array, axis), axis)

    return accumulate


def _skipping_nan(extreme: Callable[..., Array], worst: float) -> Callable[..., Array]:
    def reduce(
        a: Array, axis: Axis = None, out: None = None, keepdims: bool = False, initial: None = None, where: None = None
    ) -> Array:
        refuse(initial=initial, where=where)
        if a.dtype.kind not in "fc":
            return extreme(a, axis, out, keepdims)
        result = extreme(np.where(np.isnan(a), worst, a), axis, out, keepdims)
        return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, result)[()]

    return reduce


FUNCTIONS[np.nanmax], FUNCTIONS[np.nanmin] = (
    _skipping_nan(reductions.max_, -np.inf),
    _skipping_nan(reductions.min_, np.inf),
)
FUNCTIONS.update({ufunc.accumulate: _running(ufunc) for ufunc in (np.maximum, np.minimum)})

_BINARY = [f for f in FUNCTIONS if isinstance(f, np.ufunc) and f.nin == 2 and f.nout == 1 and f.signature is None]
FUNCTIONS.update({ufunc.outer: _outer(ufunc) for ufunc in _BINARY})

FUNCTIONS[np.add.reduce] = _along_the_first_axis(reductions.sum_)
FUNCTIONS[np.multiply.reduce] = _along_the_first_axis(scans.prod)
FUNCTIONS[np.maximum.reduce] = _along_the_first_axis(reductions.max_)
FUNCTIONS[np.minimum.reduce] = _along_the_first_axis(reductions.min_)
FUNCTIONS[np.logaddexp.reduce] = _along_the_first_axis(special.log_of_summed_exp)
FUNCTIONS[np.add.accumulate] = _along_the_first_axis(scans.cumsum)
FUNCTIONS[np.multiply.accumulate] = _along_the_first_axis(scans.cumprod)
