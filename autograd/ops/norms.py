"""Vector and matrix norms. Each has slope 0 at 0."""

from typing import Any

import numpy as np

from autograd.engine.buffering import pairwise
from autograd.engine.conjugates import conj, squared_size
from autograd.engine.dispatch import implements
from autograd.graph import Array
from autograd.ops.arguments import Axis, as_float, axes_of
from autograd.ops.elementwise import divisor, is_moderate, is_zero
from autograd.ops.reductions import add_up, restore_axes
from autograd.ops.shapes import permuted, shaped
from autograd.tensor import Primitive


def _magnitude(x: np.ndarray, axis: Axis, smallest: bool = False) -> np.ndarray:
    """A constant to divide `x` by, so that its powers neither overflow nor underflow."""
    reduce, initial = (np.minimum.reduce, np.inf) if smallest else (np.maximum.reduce, 0)
    size = reduce(np.abs(x), axis, keepdims=True, initial=initial)
    return np.where((size > 0) & (size < np.inf), size, 1)


magnitude = Primitive(_magnitude, along="axis")


def _p_norm(x: Array, p: float, axis: Axis, keepdims: Any) -> Array:
    if p != 2:
        return np.add.reduce(np.abs(x) ** p, axis, keepdims=keepdims) ** (1 / p)
    if axis is None and not keepdims and x.dtype.kind == "f":
        return np.sqrt(x.reshape(-1) @ x.reshape(-1))
    return np.sqrt(add_up(squared_size(x), axis, keepdims))


def p_norm_gradient(g: Array, out: Array, x: Array, p: float, axis: Axis, keepdims: bool) -> Array:
    if p == 2 and is_moderate(out):
        return pairwise(np.multiply, conj(x), restore_axes(g / out, x.shape, axis))
    x = x / magnitude(x, axis=axis, smallest=p < 0)  # the gradient depends only on the direction
    unit = x / divisor(p_norm(x, p=p, axis=axis, keepdims=True))
    if p != 2:
        unit = np.sign(unit) * np.abs(unit if p > 1 else divisor(unit)) ** (p - 1)
    return restore_axes(g, x.shape, axis) * conj(unit)


p_norm = Primitive(
    _p_norm,
    p_norm_gradient,
    name="norm",
    inline=True,
    ties=is_zero,
    squared=lambda x, p, **options: np.sum(squared_size(x), **options) if p == 2 else None,
    along="axis",
)


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x = as_float(x)
    if isinstance(ord, str):
        raise ValueError(f"The norm order {ord!r} is not one for vectors. Give a number.")
    if ord == 0:  # a count, and so flat
        return np.sum(np.where(x == 0, x.real, 1) * (x != 0), axis, keepdims=keepdims)
    if ord == 1 or (ord == np.inf and x.size == 0):
        return np.sum(np.abs(x), axis, keepdims=keepdims)
    if ord in (np.inf, -np.inf):
        return (np.max if ord > 0 else np.min)(np.abs(x), axis, keepdims=keepdims)
    return p_norm(x, p=2 if ord is None else float(ord), axis=axis, keepdims=keepdims)


def _matrix_norm(x: Array, ord: Any, axis: Axis, keepdims: bool) -> Array:
    pair = axes_of(x, axis)
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=pair, keepdims=keepdims)
    matrices = permuted(as_float(x), (*[i for i in range(x.ndim) if i not in pair], *pair))
    if ord in ("nuc", 2, -2):
        sizes = np.linalg.svdvals(matrices)
    elif ord in (1, -1, np.inf, -np.inf):
        sizes = vector_norm(matrices, axis=-2 if abs(ord) == 1 else -1, ord=1)
    else:
        raise ValueError(f"The norm order {ord!r} is not one for matrices. Give 'fro', 'nuc', ±1, ±2 or ±np.inf.")
    result = vector_norm(sizes, axis=-1, ord=1 if ord == "nuc" else ord * np.inf)
    return shaped(result, tuple(1 if i in pair else n for i, n in enumerate(x.shape))) if keepdims else result


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return _matrix_norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    count = len(axes_of(x, axis))
    if count == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if count != 2:
        raise ValueError(f"This norm needs one axis or two, not {count}. Give axis=, or use np.linalg.vector_norm.")
    return _matrix_norm(x, ord, axis, keepdims)
