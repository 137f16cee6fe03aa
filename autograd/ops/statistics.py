"""Spreads, weighted means, and sums that skip NaN."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.engine.conjugates import conj, squared_size
from autograd.engine.dispatch import FUNCTIONS, implements
from autograd.engine.sums import wide_sum, widened
from autograd.graph import Array
from autograd.ops.arguments import Axis, DType, as_array, as_dtype, as_float, axes_of, refuse
from autograd.ops.elementwise import is_zero
from autograd.ops.norms import p_norm, p_norm_gradient
from autograd.ops.reductions import count_where, restore_axes
from autograd.ops.shapes import permuted, shaped
from autograd.tensor import Primitive


def _centred(x: Array, axis: Axis) -> Array:
    total = wide_sum(x, axis, keepdims=True)
    return x - as_dtype(total / (x.size // max(total.size, 1)), x.dtype)


def _variance(x: Array, axis: Axis, keepdims: Any, freedom: float) -> Array:
    total = np.add.reduce(squared_size(widened(_centred(x, axis))), axis, keepdims=keepdims)
    return as_dtype(total / freedom, np.finfo(x.dtype).dtype)


def _std_gradient(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool, freedom: float) -> Array:
    root, (g, out, x) = math.sqrt(freedom), map(widened, (g, out, x))
    # Centred again: rounding can leave equal numbers all on one side of their mean.
    return _centred(p_norm_gradient(g / root, out * root, _centred(x, axis), 2, axis, keepdims), axis)


_var = Primitive(
    _variance,
    lambda g, out, x, axis, keepdims, freedom: (
        conj(_centred(x, axis)) * (widened(restore_axes(g, x.shape, axis)) * 2 / freedom)
    ),
    name="var",
    inline=True,
    along="axis",
)
_std = Primitive(
    lambda x, **options: np.sqrt(_variance(x, **options)),
    _std_gradient,
    name="std",
    inline=True,
    ties=is_zero,
    squared=_var,
    along="axis",
)


def _dispersion(root: bool) -> Callable[..., Array]:
    def dispersion(
        a: Array,
        axis: Axis = None,
        dtype: DType = None,
        out: None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Array = True,
        mean: Array = None,
        correction: float | None = None,
    ) -> Array:
        refuse(out=out)
        if correction is not None and ddof:
            raise ValueError("ddof and correction are two names for one option. Give only one.")
        a, ddof = as_float(as_dtype(a, dtype)), float(correction or ddof)
        if where is True and mean is None:
            freedom: Array = max(math.prod([a.shape[i] for i in axes_of(a, axis)]) - ddof, 0)
            return as_dtype((_std if root else _var)(a, axis=axis, keepdims=keepdims, freedom=freedom), dtype)
        centre = np.mean(a, axis, keepdims=True, where=where) if mean is None else mean
        deviations = np.where(where, a - centre, 0)
        freedom = np.maximum(count_where(a, where, axis, keepdims) - ddof, 0).astype(np.finfo(a.dtype).dtype)
        if root:  # a norm, for its slope of 0 at 0
            return as_dtype(p_norm(deviations, p=2, axis=axis, keepdims=keepdims) / np.sqrt(freedom), dtype)
        return as_dtype(np.sum(squared_size(deviations), axis, keepdims=keepdims) / freedom, dtype)

    return dispersion


FUNCTIONS[np.var] = _dispersion(root=False)
FUNCTIONS[np.std] = _dispersion(root=True)


@implements(np.nansum)
def nansum(a: Array, *args: Any, **options: Any) -> Array:
    return np.sum(np.where(np.isnan(a), a.dtype.type(0), a), *args, **options)


@implements(np.nanmean)
def nanmean(
    a: Array, axis: Axis = None, dtype: DType = None, out: None = None, keepdims: bool = False, *, where: Array = True
) -> Array:
    return FUNCTIONS[np.mean](a, axis, dtype, out, keepdims, where=~np.isnan(a) & where)


@implements(np.average)
def average(
    a: Array, axis: Axis = None, weights: Array = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = as_array(a)
    axes = axes_of(a, axis)
    if weights is None:
        result = np.mean(a, axes, keepdims=keepdims)
        total = np.array(math.prod(a.shape[i] for i in axes), result.dtype)
    else:
        weights = as_array(weights)
        if weights.shape != a.shape:
            if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
                error = TypeError if axis is None else ValueError
                raise error(f"Weights of shape {weights.shape} must match shape {a.shape}, or its sizes along axis=.")
            in_order = permuted(weights, tuple(map(axes.index, sorted(axes))))
            weights = shaped(in_order, tuple(n if i in axes else 1 for i, n in enumerate(a.shape)))
        weights = as_dtype(weights, np.result_type(a.dtype if a.dtype.kind in "fc" else float, weights.dtype))
        total = np.sum(weights, axes, keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("The weights sum to zero, so they can't be normalised.")
        result = np.sum(a * weights, axes, keepdims=keepdims) / total
    return (result, np.broadcast_to(total, result.shape).copy()) if returned else result


def _variables(data: Array, rowvar: bool, dtype: DType) -> Array:
    """The data, with a row for each variable."""
    if data.ndim > 2:
        raise ValueError(f"cov takes vectors and matrices, not shape {data.shape}.")
    data = as_dtype(data, dtype)
    return shaped(data, (1, data.size)) if data.ndim < 2 else data if rowvar else data.T


def _observation_weights(weights: Array, count: int, whole: bool) -> Array:
    weights = as_dtype(as_array(weights), np.float64)
    if weights.shape != (count,):
        raise RuntimeError(f"cov needs one weight for each of {count} observations, not shape {weights.shape}.")
    if whole and np.any(weights != np.round(weights)):
        raise TypeError("fweights must be whole numbers. For other weights, use aweights.")
    if np.any(weights < 0):
        raise ValueError("The weights of cov can't be negative.")
    return weights


@implements(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: DType = None,
) -> Array:
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"ddof must be a whole number, not {ddof}.")
    ddof = int(not bias if ddof is None else ddof)
    given = [as_array(data) for data in (m, y) if data is not None]
    dtype = dtype or np.result_type(np.float64, *[data.dtype for data in given])
    x = _variables(given[0], rowvar, dtype)
    if y is not None:
        x = np.concatenate([x, _variables(given[1], rowvar or given[1].shape[:1] == (1,), dtype)])
    count = x.shape[1]
    if fweights is None and aweights is None:
        weighted = x = x - np.mean(x, 1, keepdims=True)
        freedom: Array = max(count - ddof, 0)
    else:
        repeats = 1 if fweights is None else _observation_weights(fweights, count, whole=True)
        trust = 1 if aweights is None else _observation_weights(aweights, count, whole=False)
        weights: Array = repeats * trust
        x = x - average(x, 1, weights, keepdims=True)
        weighted, freedom = x * weights, np.maximum(weights.sum() - ddof * (weights * trust).sum() / weights.sum(), 0)
    return np.squeeze(
        as_dtype(x @ conj(weighted).T / freedom, dtype if fweights is None and aweights is None else None)
    )
