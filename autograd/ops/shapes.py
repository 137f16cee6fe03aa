"""Ops that rearrange elements without changing them. Each rule rearranges the gradient back."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd.dispatch import UnsupportedOption, implements
from autograd.graph import Array
from autograd.tensor import Primitive, Tensor
from autograd.views import view


def as_array(x: Any) -> Array:
    """Lists and numbers become arrays. Tensors stay as they are."""
    return x if isinstance(x, Tensor) else np.asarray(x)


def integers(sizes: Any) -> tuple[int, ...]:
    """A shape or a list of axes, which NumPy also accepts as one integer."""
    return tuple(map(operator.index, sizes if np.iterable(sizes) else (sizes,)))


_reshape = Primitive(
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(x.shape),
    name="reshape",
    moves=True,
    hint="The new shape must hold as many elements as the old: give one size as -1 to have it worked out.",
)


@implements(np.reshape)
def reshape(a: Array, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: bool | None = None) -> Array:
    shape = integers(newshape if shape is None else shape)
    if order == "F":
        result = reshape(a.T, shape[::-1]).T
    elif order == "C":
        result = _reshape(a, shape=shape)
        if a.shape and np.may_share_memory(result.peek(), a.frozen()):
            result = view(a, result, lambda x: x.reshape(shape))
    else:
        raise UnsupportedOption(f"order={order!r}")
    return result.copy() if copy else result


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    contiguous = a.peek().flags.f_contiguous if order == "F" else a.peek().flags.c_contiguous
    return reshape(a, -1, order, copy=not contiguous)


_transpose = Primitive(
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.T if axes is None else g.transpose([axes.index(axis) for axis in range(x.ndim)]),
    name="transpose",
    moves=True,
    hint="List each axis once.",
)


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    if axes is not None:
        axes = tuple(normalize_axis_index(axis, a.ndim) for axis in integers(axes))
    result = _transpose(a, axes=axes)
    return view(a, result, lambda x: x.transpose(axes)) if a.shape else result


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[first], axes[second] = second, first
    return transpose(a, axes)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array) -> Array:
    return transpose(x) if x.ndim == 2 else swapaxes(x, -1, -2)


def _spread(x: Any, shape: tuple[int, ...]) -> np.ndarray:
    if x.ndim == 0:  # the gradient of a sum, and several times quicker this way
        return np.ndarray(shape, x.dtype, x.tobytes(), 0, (0,) * len(shape))
    return np.broadcast_to(x, shape)


spread = Primitive(
    _spread,
    lambda g, out, x, shape: g,
    name="broadcast_to",
    moves=True,
    hint="Counted from the right, each size must be 1 or equal the new one.",
)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Array:
    shape = integers(shape)
    return view(array, spread(array, shape=shape), lambda x: np.broadcast_to(x, shape))


def _split_gradient(g: Array, out: Array, *arrays: Array, axis: int) -> list[Array]:
    ends = itertools.accumulate((array.shape[axis] for array in arrays), initial=0)
    before = (slice(None),) * (axis % g.ndim)
    return [g[(*before, slice(start, end))] for start, end in itertools.pairwise(ends)]


_concatenate = Primitive(
    lambda *arrays, axis: np.concatenate(arrays, axis),
    _split_gradient,
    name="concatenate",
    moves=True,
    joint=True,
    hint="The shapes may differ only along the axis that is joined. Join scalars with np.stack.",
)
_stack = Primitive(
    lambda *arrays, axis: np.stack(arrays, axis),
    lambda g, out, *arrays, axis: [g[(*[slice(None)] * (axis % g.ndim), i)] for i in range(len(arrays))],
    name="stack",
    moves=True,
    joint=True,
    hint="Stacked arrays need one shape. To join along an existing axis, use np.concatenate.",
)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int | None = 0, *, dtype: Any = None) -> Array:
    parts = [as_array(array) for array in arrays]
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    result = _concatenate(*parts, axis=axis)
    return result if dtype is None else result.astype(dtype, copy=False)


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0, *, dtype: Any = None) -> Array:
    result = _stack(*map(as_array, arrays), axis=axis)
    return result if dtype is None else result.astype(dtype, copy=False)
