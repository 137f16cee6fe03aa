"""Differences, integrals, convolutions, polynomials and grids."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd.engine.dispatch import implements
from autograd.graph import Array
from autograd.ops.arguments import Axis, DType, as_array, as_dtype, as_float, axes_of, refuse
from autograd.ops.shapes import part, shaped, spread
from autograd.tensor import Primitive

FIRST, LAST, BUT_FIRST, BUT_LAST = slice(1), slice(-1, None), slice(1, None), slice(-1)


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Array:
    if n < 0:
        raise ValueError(f"The order of a difference can't be negative, but n={n}.")
    if n == 0:
        return a
    a = as_array(a)
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        layer = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        pieces = [as_array(piece) for piece in (prepend, a, append) if piece is not None]
        a = np.concatenate([piece if piece.ndim else spread(piece, shape=layer) for piece in pieces], axis)
    for _ in range(n):
        a = (operator.ne if a.dtype == bool else operator.sub)(part(a, axis, BUT_FIRST), part(a, axis, BUT_LAST))
    return a


def _steps(coordinates: Array, axis: int, ndim: int) -> Array:
    """The distances between a vector's coordinates, laid along `axis`."""
    steps = diff(coordinates)
    return shaped(steps, (steps.size, *[1] * (ndim - 1 - axis)))


def _slopes(f: Array, spacing: Array, axis: int, edge_order: int) -> Array:
    n = f.shape[axis]
    if n <= edge_order:
        raise ValueError(f"gradient with edge_order={edge_order} needs more than {n} elements along axis {axis}.")
    if np.ndim(spacing) == 0:
        inner = (part(f, axis, slice(2, None)) - part(f, axis, slice(-2))) / (2 * spacing)
        first, last = (diff(part(f, axis, end), axis=axis) / spacing for end in (slice(2), slice(-2, None)))
    elif np.shape(spacing) == (n,):
        steps = _steps(as_float(spacing), axis, f.ndim)
        chords, before, after = diff(f, axis=axis) / steps, steps[:-1], steps[1:]
        inner = (after * part(chords, axis, BUT_LAST) + before * part(chords, axis, BUT_FIRST)) / (before + after)
        first, last = part(chords, axis, FIRST), part(chords, axis, LAST)
    else:
        raise ValueError(f"The spacing for axis {axis} must be a number or {n} coordinates, not {np.shape(spacing)}.")
    if edge_order == 2:  # on a parabola, a chord's slope is the mean of the slopes at its ends
        first, last = 2 * first - part(inner, axis, FIRST), 2 * last - part(inner, axis, LAST)
    return as_dtype(np.concatenate([first, inner, last], axis), f.dtype)


@implements(np.gradient)
def gradient(f: Array, *varargs: Array, axis: Axis = None, edge_order: int = 1) -> Any:
    f = as_float(f)
    axes, spacings = axes_of(f, axis), varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient takes one spacing for all axes, or one for each of {len(axes)}.")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order}.")
    slopes = tuple(_slopes(f, spacing, each, edge_order) for spacing, each in zip(spacings, axes, strict=True))
    return slopes[0] if len(axes) == 1 else slopes


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = as_array(y)
    along = normalize_axis_index(axis, y.ndim)
    if x is not None:
        dx = _steps(x, along, y.ndim) if np.ndim(x) == 1 else diff(x, axis=axis)
    elif np.ndim(dx) == 0 and y.dtype.kind == "f" and y.shape[along] > 1:  # one weighted sum, with no slices
        weights = np.ones(y.shape[along], y.dtype)
        weights[0] = weights[-1] = 0.5
        return np.vecdot(np.moveaxis(y, along, -1), weights) * dx
    return np.sum(dx * (part(y, along, BUT_FIRST) + part(y, along, BUT_LAST)), axis) / 2


def _convolve_back(g: Array, x: Array, other: Array, mode: str) -> Array:
    return np.convolve(g, other[::-1], "full" if mode == "valid" and x.size >= other.size else "valid")


_convolve = Primitive(
    np.convolve,
    lambda g, out, a, v, mode: _convolve_back(g, a, v, mode),
    lambda g, out, a, v, mode: _convolve_back(g, v, a, mode),
    hint="It takes two vectors, neither of them empty, and the mode 'full', 'same' or 'valid'.",
)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: Any = "full") -> Array:
    a, v = np.atleast_1d(as_array(a)), np.atleast_1d(as_array(v))
    mode = {0: "valid", 1: "same", 2: "full"}.get(mode, mode)
    if mode != "same":
        return _convolve(a, v, mode=mode)
    start = (min(a.size, v.size) - 1) // 2
    return part(_convolve(a, v, mode="full"), 0, slice(start, start + max(a.size, v.size)))


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = as_array(x)
    y = np.zeros(x.shape, x.dtype)
    for coefficient in as_array(p):
        y = y * x + coefficient
    return y


@implements(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType = None,
    axis: int = 0,
    *,
    device: str | None = None,
) -> Any:
    refuse(device=None if device == "cpu" else device)
    if operator.index(num) < 0:
        raise ValueError(f"The number of samples can't be negative, but num={num}.")
    ends = [end if type(end) in (int, float) else as_array(end) for end in (start, stop)]
    start, stop = (as_dtype(as_array(end), np.result_type(*ends, 1.0)) for end in ends)
    intervals = int(num) - 1 if endpoint else int(num)
    step = (stop - start) / max(intervals, 1)
    counts = np.arange(num, dtype=step.dtype).reshape(num, *[1] * step.ndim)
    y = counts * step + start
    if endpoint and num > 1:
        y = np.where(np.arange(num).reshape(counts.shape) == intervals, stop, y)  # exactly, without rounding
    if axis:
        y = np.moveaxis(y, 0, axis)
    y = as_dtype(np.floor(y) if dtype is not None and np.issubdtype(dtype, np.integer) else y, dtype)
    return (y, step if intervals > 0 else np.nan) if retstep else y
