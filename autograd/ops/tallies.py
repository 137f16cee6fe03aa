"""Quantiles, counts and correlations."""

from typing import Any

import numpy as np

from autograd.engine.conjugates import conj
from autograd.engine.dispatch import FUNCTIONS, implements
from autograd.graph import Array
from autograd.ops.arguments import Axis, DType, as_array, as_dtype, as_float, axes_of, refuse
from autograd.ops.constants import needs_gradient
from autograd.ops.indexing import scatter
from autograd.ops.reductions import in_rows
from autograd.ops.shapes import shaped
from autograd.tensor import Primitive

_place = Primitive(lambda q, count, method: np.quantile(np.arange(float(count)), q, method=method), name="place")
_counts = Primitive(np.bincount)


@implements(np.quantile)
def quantile(
    a: Array,
    q: Array,
    axis: Axis = None,
    out: None = None,
    overwrite_input: bool = False,
    method: Any = "linear",
    keepdims: bool = False,
    *,
    weights: None = None,
    interpolation: None = None,
) -> Array:
    a, is_number = as_array(a), type(q) in (int, float)
    q, axes = as_array(q), axes_of(a, axis)
    refuse(
        out=out, weights=weights, interpolation=interpolation, q=q if method != "linear" and needs_gradient(q) else None
    )
    rows = np.moveaxis(np.sort(in_rows(a, axes)), -1, 0)
    # Any method puts each quantile at some place along the sorted row. The quantile of 0, 1, 2... says where.
    last = len(rows) - 1
    place = _place(q, count=last + 1, method=method)
    below = np.clip(np.floor(place), 0, max(last - 1, 0)).astype(np.intp)
    share = shaped(as_array((q * last if needs_gradient(q) else place) - below), q.shape + (1,) * (rows.ndim - 1))
    low, high = np.take(rows, below, 0), np.take(rows, np.minimum(below + 1, last), 0)
    result = np.where(
        np.isnan(rows[-1]),
        np.nan,
        np.where(share == 0, low, np.where(share == 1, high, low + (as_float(high) - low) * share)),
    )
    result = as_dtype(
        result, np.quantile(np.zeros(1, a.dtype), 0.5 if is_number else np.zeros(1, q.dtype), method=method).dtype
    )
    return (
        shaped(result, q.shape + tuple(1 if i in axes else n for i, n in enumerate(a.shape)))
        if keepdims
        else result[()]
    )


FUNCTIONS[np.percentile] = lambda a, q, *args, **options: quantile(
    a, q / 100 if type(q) in (int, float) else as_array(q) / 100, *args, **options
)


@implements(np.bincount)
def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    x = as_array(x)
    counts = _counts(x, minlength=minlength)
    if weights is None:
        return counts
    weights = as_array(weights)
    if weights.shape != x.shape or weights.dtype.kind == "c":
        raise ValueError(
            f"bincount needs a real weight for each of {x.size} numbers, not {weights.dtype} of shape {weights.shape}."
        )
    return scatter(as_dtype(weights, float), as_dtype(x, np.intp), lengths=(1,), shape=counts.shape)


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: Any = "valid") -> Array:
    a, v = as_array(a), conj(as_array(v))
    # The middle of an even number of elements falls to the other side when the longer comes second.
    return np.convolve(a, v[::-1], mode) if len(a) >= len(v) else np.convolve(a[::-1], v, mode)[::-1].copy()


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: DType = None) -> Array:
    c = np.cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = np.sqrt(np.diag(c).real)
    return c / spread[:, None] / spread
