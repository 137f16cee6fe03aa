"""Ops that pick, repeat or place elements without changing them."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from autograd.engine.dispatch import FUNCTIONS, UnsupportedOption, implements
from autograd.engine.views import view
from autograd.graph import Array
from autograd.ops.arguments import Axis, DType, Shape, Sizes, as_array, axes_of, integers, refuse
from autograd.ops.indexing import gather, scatter
from autograd.ops.shapes import part, permuted, shaped, spread
from autograd.tensor import Primitive


def along(a: Array, axis: int | None) -> tuple[Array, int]:
    """The array and the axis to work on, where None means all the elements in one row."""
    if axis is None or a.ndim == 0:
        a = shaped(a, (a.size,))
    return a, normalize_axis_index(axis or 0, a.ndim)


@implements(np.take)
def take(a: Array, indices: Array, axis: int | None = None, out: None = None, mode: str = "raise") -> Array:
    refuse(out=out)
    (a, axis), indices = along(a, axis), as_array(indices)
    if indices.dtype == bool or indices.size == 0:
        indices = indices.astype(np.intp)
    if mode == "wrap":
        indices = indices % a.shape[axis]
    elif mode == "clip":
        indices = np.clip(indices, 0, a.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError(f"The mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    return part(a, axis, indices)


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = along(arr, axis)
    if indices.dtype.kind not in "iu":
        raise IndexError(f"take_along_axis needs integer indices, not {indices.dtype}.")
    if indices.ndim != arr.ndim:
        raise ValueError(f"take_along_axis needs indices with {arr.ndim} axes, like the array, not {indices.ndim}.")
    grid = np.indices(arr.shape, sparse=True)
    return gather(arr, *grid[:axis], indices, *grid[axis + 1 :])


def _repeated(a: Array, narrow: Shape, wide: Shape, final: Shape) -> Array:
    """Repeat by broadcasting, so that the gradient is a plain sum."""
    return shaped(spread(shaped(a, narrow), shape=wide).copy(), final)


@implements(np.tile)
def tile(A: Array, reps: Sizes) -> Array:
    A, reps = as_array(A), integers(reps)
    pairs = list(zip((1,) * (A.ndim - len(reps)) + reps, (1,) * (len(reps) - A.ndim) + A.shape, strict=True))
    return _repeated(A, sum(((1, n) for _, n in pairs), ()), sum(pairs, ()), tuple(k * n for k, n in pairs))


@implements(np.repeat)
def repeat(a: Array, repeats: Sizes, axis: int | None = None) -> Array:
    a, axis = along(a, axis)
    before, n, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    if type(repeats) is not int:
        return part(a, axis, np.repeat(np.arange(n), repeats))
    return _repeated(a, (*before, n, 1, *after), (*before, n, repeats, *after), (*before, n * repeats, *after))


def _rolled(x: np.ndarray, shift: Shape, axis: Shape) -> np.ndarray:
    """`np.roll`, which is slow to call."""
    if not (len(shift) == len(axis) == 1 and x.size and -x.ndim <= axis[0] < x.ndim):
        return np.roll(x, shift, axis)
    before, cut = (slice(None),) * (axis[0] % x.ndim), -shift[0] % x.shape[axis[0]]
    return np.concatenate([x[(*before, slice(cut, None))], x[(*before, slice(cut))]], axis[0], np.empty_like(x))


_roll: Primitive = Primitive(
    _rolled,
    lambda g, out, x, shift, axis: _roll(g, shift=tuple([-n for n in shift]), axis=axis),
    name="roll",
    like=np.roll,
    moves=True,
    along="axis",
)


@implements(np.roll)
def roll(a: Array, shift: Sizes, axis: Axis = None) -> Array:
    if axis is None and a.ndim != 1:
        return shaped(roll(shaped(a, (a.size,)), shift, 0), a.shape)
    return _roll(a, shift=integers(shift), axis=integers(0 if axis is None else axis))


def _diagonal_places(length: int, offset: int) -> tuple[np.ndarray, np.ndarray]:
    steps = np.arange(length)
    return steps + max(-offset, 0), steps + max(offset, 0)


def _diagonal_of(a: Array, offset: int, axis1: int, axis2: int) -> Array:
    pair = axes_of(a, (axis1, axis2))
    a = permuted(a, (*[axis for axis in range(a.ndim) if axis not in pair], *pair))
    length = min(a.shape[-2] + min(offset, 0), a.shape[-1] - max(offset, 0))
    return gather(a, ..., *_diagonal_places(length, offset))


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return view(a, _diagonal_of(a, offset, axis1, axis2), lambda x: x.diagonal(offset, axis1, axis2))


@implements(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType = None, out: None = None) -> Array:
    return np.sum(_diagonal_of(a, offset, axis1, axis2), -1, dtype, out)


FUNCTIONS[np.linalg.diagonal] = lambda x, *, offset=0: diagonal(x, offset, -2, -1)
FUNCTIONS[np.linalg.trace] = lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, not shape {v.shape}. For a stack, use np.diagonal.")
    return scatter(v, *_diagonal_places(v.size, k), lengths=(2,), shape=(v.size + abs(int(k)),) * 2)


def _below(m: Array, k: int) -> np.ndarray:
    """Where a matrix is on or below its k-th diagonal. A vector stands for a square of equal rows."""
    return np.tri(m.shape[-2:][0], m.shape[-1], k, bool)


@implements(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    return np.where(_below(m, k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    return np.where(_below(m, k - 1), m.dtype.type(0), m)


def _overlap_add(windows: np.ndarray, axis: int) -> np.ndarray:
    """Add each window, which lies along the last axis, to the stretch of `axis` that it was cut from."""
    *shape, size = windows.shape
    shape[axis] += size - 1
    total = np.zeros(shape, windows.dtype)
    if size > windows.shape[axis]:  # an element's place is window + offset, so loop over whichever are fewer
        windows = windows.swapaxes(axis, -1)
    for start in range(windows.shape[-1]):
        total[(*[slice(None)] * axis, slice(start, start + windows.shape[axis]))] += windows[..., start]
    return total


_windows: Primitive = Primitive(
    lambda x, size, axis: sliding_window_view(x, size, axis),
    lambda g, out, x, size, axis: _overlapped(g, axis=axis),
    name="windows",
    moves=True,
    hint="A window may be no longer than its axis.",
    along="axis",
)
_overlapped: Primitive = Primitive(
    _overlap_add,
    lambda g, out, windows, axis: _windows(g, size=windows.shape[-1], axis=axis),
    moves=True,
    along="axis",
)


@implements(sliding_window_view)
def sliding_windows(
    x: Array, window_shape: Sizes, axis: Axis = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    if writeable:
        raise UnsupportedOption("writeable=True")
    sizes: Sizes = integers(window_shape)
    axes: Axis = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    if len(sizes) != len(axes):
        raise ValueError(f"window_shape {sizes} needs one size for each of the axes {axes}.")
    result = x if sizes else x[...]
    for size, each in zip(sizes, axes, strict=True):
        result = _windows(result, size=size, axis=each)
    return view(x, result, lambda base: sliding_window_view(base, sizes, axes))
