"""Ops that show the same elements in another shape or order. As in NumPy, they return views.

Compositions use `shaped`, `permuted` and `part` instead, which skip the cost of tying a view to its base.
"""

import functools

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd.engine.dispatch import FUNCTIONS, Function, UnsupportedOption, implements
from autograd.engine.snapshots import blank
from autograd.engine.views import View, view
from autograd.graph import Array
from autograd.ops.arguments import Axis, Shape, Sizes, as_array, axes_of, integers
from autograd.ops.indexing import gather
from autograd.tensor import Primitive

_reshape = Primitive(
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(x.shape),
    name="reshape",
    like=np.reshape,
    moves=True,
    hint="The new shape must hold as many elements as the old: give one size as -1 to have it worked out.",
)


@implements("shaped")
def shaped(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else _reshape(x, shape=shape)


def part(x: Array, axis: int, index: object) -> Array:
    """`x` indexed along one axis."""
    return gather(x, *[slice(None)] * (axis % x.ndim), index)


@implements("layout")
def _layout(a: Array) -> np.ndarray:
    """An array that lies in memory as NumPy's `a` would."""
    storage = a.storage
    return (
        storage.path.follow(storage.base.storage.read(keep=False))
        if type(storage) is View
        else storage.read(keep=False)
    )


def _letter(order: str | None, a: Array) -> str:
    letter = (order or "C").upper()
    return letter if letter != "A" else "F" if _layout(a).flags.fnc else "C"


def _can_share(value: np.ndarray, shape: Shape) -> bool:
    """Whether NumPy reshapes `value` without a copy."""
    return type(value) is np.ndarray and (value.flags.c_contiguous or np.may_share_memory(value.reshape(shape), value))


@implements(np.reshape)
def reshape(
    a: Array, shape: Sizes = None, order: str = "C", *, newshape: Sizes = None, copy: bool | None = None
) -> Array:
    shape, order = integers(newshape if shape is None else shape), _letter(order, a)
    if order == "F":
        result = reshape(a.T, shape[::-1], copy=copy).T
    elif order == "C":
        result = _reshape(a, shape=shape)
        if _can_share(_layout(a), shape):
            result = view(a, result, lambda x: x.reshape(shape))
    else:
        raise ValueError(f"The order must be 'C', 'F' or 'A', not {order!r}.")
    if copy is False and a.size > 1 and type(result.storage) is not View:
        raise ValueError("This reshape needs a copy. Leave out copy=False.")
    return result.copy() if copy else result


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    order, layout = _letter(order, a), _layout(a)
    if order == "K":
        if a.size and 0 in layout.strides and not layout.flags.forc:
            raise UnsupportedOption("order='K' on a broadcast array")
        return ravel(transpose(a, sorted(range(a.ndim), key=lambda axis: -abs(layout.strides[axis]))))
    contiguous = layout.flags.f_contiguous if order == "F" else layout.flags.c_contiguous
    return reshape(a, -1, order, copy=None if contiguous else True)


@implements("flat")
def flat(a: Array) -> Array:
    """`a.flat`, as a view. Where no view can list the elements in order, a write must not seem to succeed."""
    return a.reshape(-1) if _layout(a).flags.c_contiguous else np.broadcast_to(a.reshape(-1), a.size)


@implements(np.squeeze)
def squeeze(a: Array, axis: Axis = None) -> Array:
    return reshape(a, blank(a.shape, a.dtype).squeeze(axis).shape)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Axis) -> Array:
    return reshape(a, np.expand_dims(blank(a.shape, a.dtype), axis).shape)


def _at_least(function: Function) -> Function:
    def widen(a: Array) -> Array:
        shape = function(blank(a.shape, a.dtype)).shape
        return a if shape == a.shape else a.reshape(shape)

    return lambda *arys: widen(arys[0]) if len(arys) == 1 else tuple(widen(as_array(a)) for a in arys)


FUNCTIONS.update({function: _at_least(function) for function in (np.atleast_1d, np.atleast_2d, np.atleast_3d)})


_transpose = Primitive(
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.T if axes is None else g.transpose([axes.index(axis) for axis in range(x.ndim)]),
    name="transpose",
    like=np.transpose,
    moves=True,
    hint="List each axis once.",
)


def permuted(x: Array, axes: Shape) -> Array:
    return x if axes == tuple(range(x.ndim)) else _transpose(x, axes=axes)


@implements(np.transpose)
def transpose(a: Array, axes: Sizes = None) -> Array:
    if axes is not None:
        axes = tuple(normalize_axis_index(axis, a.ndim) for axis in integers(axes))
    result = _transpose(a, axes=axes)
    return (
        view(a, result, lambda x: x.transpose(axes))
        if a.shape or type(a.storage.read(keep=False)) is np.ndarray
        else result
    )


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[first], axes[second] = second, first
    return transpose(a, axes)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array) -> Array:
    return transpose(x) if x.ndim == 2 else swapaxes(x, -1, -2)


def _numbered_axes(a: Array) -> np.ndarray:
    """An empty array whose axis i has size i: once NumPy has moved its axes, its shape lists them."""
    return np.empty(range(a.ndim))


@implements(np.moveaxis)
def moveaxis(a: Array, source: Axis, destination: Axis) -> Array:
    return transpose(a, np.moveaxis(_numbered_axes(a), source, destination).shape)


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    return transpose(a, np.rollaxis(_numbered_axes(a), axis, start).shape)


@implements(np.flip)
def flip(m: Array, axis: Axis = None) -> Array:
    axes = axes_of(m, axis)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


FUNCTIONS[np.flipud] = lambda m: flip(m, 0)
FUNCTIONS[np.fliplr] = lambda m: flip(m, 1)


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: Sizes = (0, 1)) -> Array:
    first, second = axes_of(m, tuple(axes))
    flipped = flip(m, [(), second, (first, second), first][k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


@functools.lru_cache(maxsize=256)
def _spread_strides(old: Shape, new: Shape, dtype: np.dtype) -> Shape:
    return np.broadcast_to(np.empty(old, dtype), new).strides


def _spread(x: np.ndarray, shape: Shape) -> np.ndarray:
    """`np.broadcast_to`, which is slow to call. The gradient of every sum comes this way."""
    if isinstance(x, np.generic):  # which is read-only already
        return np.ndarray(shape, x.dtype, x, 0, (0,) * len(shape))
    if not (x.size and x.flags.c_contiguous):
        return np.broadcast_to(x, shape)
    result = np.ndarray(shape, x.dtype, x, 0, _spread_strides(x.shape, shape, x.dtype))
    result.setflags(write=False)
    return result


spread = Primitive(
    _spread,
    lambda g, out, x, shape: g,
    name="broadcast_to",
    like=np.broadcast_to,
    moves=True,
    hint="Counted from the right, each size must be 1 or equal the new one.",
)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Sizes, subok: bool = False) -> Array:
    shape = integers(shape)
    return view(array, spread(array, shape=shape), lambda x: np.broadcast_to(x, shape))
