"""Ops that combine the elements along some axes into one."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.dispatch import FUNCTIONS, implements
from autograd.graph import Array
from autograd.ops.shapes import spread
from autograd.tensor import Primitive

Axis = Any  # an integer, a tuple of them, or None for all


def restore_axes(reduced: Array, x: Array, axis: Axis) -> Array:
    """Put back, with size 1, the axes that a reduction of `x` removed, so that it broadcasts."""
    if reduced.ndim in (0, x.ndim):
        return reduced
    shape = list(x.shape)
    for removed in axis if isinstance(axis, tuple) else (axis,):
        shape[removed] = 1
    return reduced.reshape(shape)


def _count(x: Array, out: Array) -> int:
    """How many elements went into each of the output's."""
    return x.size // max(out.size, 1)


def _mean(x: Array, axis: Axis, keepdims: Any) -> Array:
    wide = x if x.dtype.char in "fdg" else x.astype(np.float32 if x.dtype == np.float16 else np.float64)
    total = np.add.reduce(wide, axis, keepdims=keepdims)
    result = total / _count(x, total)
    return result.astype(x.dtype) if x.dtype == np.float16 else result


def _share_among_winners(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    wins = (x == restore_axes(out, x, axis)).astype(g.dtype)
    return wins * (restore_axes(g, x, axis) / np.add.reduce(wins, axis, keepdims=True))


_sum = Primitive(
    np.add.reduce,
    lambda g, out, x, axis, keepdims: spread(restore_axes(g, x, axis), shape=x.shape),
    name="sum",
    moves=True,
)
_average = Primitive(
    _mean,
    lambda g, out, x, axis, keepdims: spread(restore_axes(g, x, axis) / _count(x, out), shape=x.shape),
    name="mean",
    moves=True,
    inline=True,
)
_max = Primitive(np.maximum.reduce, _share_among_winners, name="max", selects=True)
_min = Primitive(np.minimum.reduce, _share_among_winners, name="min", selects=True)


@implements(np.sum)
def sum_(a: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    return _sum(a if dtype is None else a.astype(dtype, copy=False), axis=axis, keepdims=keepdims)


@implements(np.mean)
def mean(a: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    return _average(a if dtype is None else a.astype(dtype, copy=False), axis=axis, keepdims=keepdims)


@implements(np.max, np.amax)
def max_(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return _max(a, axis=axis, keepdims=keepdims)


@implements(np.min, np.amin)
def min_(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return _min(a, axis=axis, keepdims=keepdims)


def _as_ufunc_method(reduction: Any) -> Any:
    return lambda array, axis=0, keepdims=False: reduction(array, axis, keepdims=keepdims)


FUNCTIONS[np.add.reduce] = _as_ufunc_method(sum_)
FUNCTIONS[np.maximum.reduce] = _as_ufunc_method(max_)
FUNCTIONS[np.minimum.reduce] = _as_ufunc_method(min_)
