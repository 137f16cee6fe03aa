"""Ops that combine the elements along some axes into one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.engine.dispatch import FUNCTIONS, implements
from autograd.engine.sums import MANY, total, wide_sum, widened
from autograd.engine.traits import CACHED
from autograd.graph import Array
from autograd.ops.arguments import Axis, DType, Shape, as_dtype, refuse
from autograd.ops.shapes import permuted, shaped, spread
from autograd.tensor import Primitive


def restore_axes(reduced: Array, before: Shape, axis: Axis) -> Array:
    """Put back, with size 1, the axes that a reduction removed from the shape `before`, so that it broadcasts."""
    if reduced.ndim in (0, len(before)):
        return reduced
    shape = list(before)
    for removed in axis if isinstance(axis, tuple) else (axis,):
        shape[removed] = 1
    return reduced.reshape(shape)


def in_rows(x: Array, axes: Shape) -> Array:
    """`x`, with `axes` merged into one last axis."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    shape = (*[x.shape[axis] for axis in others], math.prod(x.shape[axis] for axis in axes))
    return shaped(permuted(x, (*others, *axes)), shape)


def _count(size: int, reduced: int) -> int:
    """How many elements went into each of the output's."""
    return size // max(reduced, 1)


def _mean(x: Array, axis: Axis, keepdims: Any) -> Array:
    wide = x if x.dtype.char in "fdgFDG" else x.astype(np.float32 if x.dtype == np.float16 else np.float64)
    sums = add_up(wide, axis, keepdims)
    result = sums / _count(x.size, sums.size)
    return result.astype(x.dtype) if x.dtype == np.float16 else result


def share_among_winners(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    wins = ((x == restore_axes(out, x.shape, axis)) | np.isnan(x)).astype(g.dtype)
    return wins * (restore_axes(g, x.shape, axis) / wide_sum(wins, axis, keepdims=True)).astype(g.dtype, copy=False)


def has_several_winners(out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return np.count_nonzero(x == restore_axes(out, x.shape, axis)) > np.count_nonzero(out == out)


def _reducing(combine: np.ufunc) -> Callable[..., Array]:
    """NumPy makes a call for each row. If the rows are short, going column by column gives the same much sooner."""
    reduce: Callable[..., Array] = combine.reduce

    def forward(x: Array, axis: Axis, keepdims: Any) -> Array:
        is_large = x.size > MANY and type(x) is np.ndarray and axis in (-1, x.ndim - 1) and x.dtype.char in "fd"
        if not (is_large and 1 < x.shape[-1] < (16 if x.size < CACHED and x.flags.c_contiguous else 8)):
            return reduce(x, axis, None, None, keepdims)
        columns = [x[..., k] for k in range(x.shape[-1])]
        if len(columns) >= 8:  # NumPy takes the first eight in pairs, and so must we to round as it does
            a, b, c, d = map(combine, columns[0:8:2], columns[1:8:2])
            columns[:8] = combine(a, b, out=a), combine(c, d, out=c)
        result = combine(columns[0], columns[1])
        for column in columns[2:]:
            combine(result, column, out=result)
        if combine is np.add:  # NumPy starts from 0.0, so that no sum is -0.0
            result += 0.0
        return result[..., None] if keepdims else result

    return forward


add_up = _reducing(np.add)
_sum = Primitive(
    add_up,
    lambda g, out, x, axis, keepdims: spread(restore_axes(g, x.shape, axis), shape=x.shape),
    name="sum",
    like=np.sum,
    moves=True,
    along="axis",
)
quick_sum = FUNCTIONS["total"] = Primitive(
    total, lambda g, out, x, axis: spread(g, shape=x.shape), moves=True, along="axis"
)
_average = Primitive(
    _mean,
    lambda g, out, x, axis, keepdims: spread(
        widened(restore_axes(g, x.shape, axis)) / _count(x.size, out.size), shape=x.shape
    ),
    name="mean",
    like=np.mean,
    moves=True,
    inline=True,
    along="axis",
)
_AXIS = "The second argument is the axis. To compare with a number, use np.{}."
_max = Primitive(
    _reducing(np.maximum),
    share_among_winners,
    name="max",
    like=np.max,
    ties=has_several_winners,
    hint=_AXIS.format("maximum"),
    selects=True,
    along="axis",
)
_min = Primitive(
    _reducing(np.minimum),
    share_among_winners,
    name="min",
    like=np.min,
    ties=has_several_winners,
    hint=_AXIS.format("minimum"),
    selects=True,
    along="axis",
)


def accumulation(op: Primitive, combine: np.ufunc) -> Callable[..., Array]:
    """Give a sum or a product NumPy's options."""

    def reduce(
        a: Array,
        axis: Axis = None,
        dtype: DType = None,
        out: None = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        if dtype is None and out is None and initial is None and where is True:
            return op(a, axis=axis, keepdims=keepdims)
        refuse(out=out)
        result = op(_masked(as_dtype(a, dtype), where, combine.identity), axis=axis, keepdims=keepdims)
        return as_dtype(result if initial is None else combine(result, initial), dtype or result.dtype)

    return reduce


def _extreme(op: Primitive, combine: np.ufunc) -> Callable[..., Array]:
    """Give a maximum or a minimum NumPy's options."""

    def reduce(
        a: Array,
        axis: Axis = None,
        out: None = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        refuse(out=out)
        if initial is None:
            if where is not True:
                raise ValueError(f"{op.name} with where= needs initial=, for when the mask leaves nothing.")
            return op(a, axis=axis, keepdims=keepdims)
        if a.size == 0:
            return as_dtype(_sum(a, axis=axis, keepdims=keepdims) + initial, a.dtype)
        return as_dtype(combine(op(_masked(a, where, initial), axis=axis, keepdims=keepdims), initial), a.dtype)

    return reduce


def _masked(a: Array, where: Array, fill: Array) -> Array:
    return a if where is True else np.where(np.broadcast_to(where, a.shape), a, fill)


def count_where(a: Array, where: Array, axis: Axis, keepdims: bool) -> Array:
    return np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)


sum_ = implements(np.sum)(accumulation(_sum, np.add))
max_ = implements(np.max, np.amax)(_extreme(_max, np.maximum))
min_ = implements(np.min, np.amin)(_extreme(_min, np.minimum))


@implements(np.mean)
def mean(
    a: Array, axis: Axis = None, dtype: DType = None, out: None = None, keepdims: bool = False, *, where: Array = True
) -> Array:
    if dtype is None and out is None and where is True:
        return _average(a, axis=axis, keepdims=keepdims)
    result = np.sum(a, axis, dtype, out, keepdims, where=where) / count_where(a, where, axis, keepdims)
    return as_dtype(result, dtype or (a.dtype if a.dtype.kind in "fc" else None))


@implements(np.ptp)
def ptp(a: Array, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array:
    return max_(a, axis, out, keepdims) - min_(a, axis, out, keepdims)
