"""Keeping NumPy's inner loop long. It pays for each row that it starts, and for each operand that it buffers."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from autograd.engine.traits import SMALL
from autograd.graph import Array

T = TypeVar("T")


@np.errstate()  # it also puts the buffer's size back
def with_short_buffers(function: Callable[..., T], *args: object, **kwargs: object) -> T:
    """NumPy copies strided operands into a buffer to lengthen its inner loop. That halves its speed on long rows."""
    np.setbufsize(512)
    return function(*args, **kwargs)


def pairwise(ufunc: np.ufunc, x: Array, y: Array) -> Array:
    """`ufunc(x, y)`, several times quicker if they are broadcast in short rows, as points are."""
    if not (type(x) is type(y) is np.ndarray and x.size * y.size > SMALL and x.dtype is y.dtype):
        return ufunc(x, y)
    shape, size = (both := np.broadcast(x, y)).shape, both.size
    is_slow = size > SMALL and x.shape != y.shape and len(shape) > 1 and 1 < shape[-1] <= 32
    if not (is_slow and x.flags.c_contiguous and y.flags.c_contiguous and x.ndim and y.ndim):
        return ufunc(x, y)
    if shape[-1] <= 3 and shape[-2] >= 32:  # one coordinate at a time
        result = np.empty(shape, x.dtype)
        for k in range(shape[-1]):
            with_short_buffers(ufunc, x[..., k % x.shape[-1]], y[..., k % y.shape[-1]], out=result[..., k])
        return result
    if size in (x.size, y.size):
        return ufunc(x, y)
    x, y = (_repeated(z, shape) for z in (x, y))
    return ufunc(x, y, out=next((z for z in (x, y) if z.shape == shape), None))


def outer_products(a: Array, b: Array) -> Array:
    """`a * b`, for stacks of columns and of rows. As for any matrix product, -0.0 may come out as 0.0."""
    is_many = type(a) is type(b) is np.ndarray and a.ndim > 2 and a.size * b.shape[-1] > SMALL
    if not (is_many and a.dtype is b.dtype and a.dtype.char in "fd" and min(a.shape[-2], b.shape[-1]) >= 4):
        return pairwise(np.multiply, a, b)
    # BLAS is three times quicker, but NumPy calls it only if there are two terms to add. So add a term of 0.
    left, right = np.zeros((*a.shape[:-1], 2), a.dtype), np.zeros((*b.shape[:-2], 2, b.shape[-1]), b.dtype)
    left[..., :1], right[..., :1, :] = a, b
    return left @ right


def _repeated(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`x`, written out along the last two axes, so that they make one long row."""
    x = x.reshape((1,) * (len(shape) - x.ndim) + x.shape)
    for axis in (-1, -2):
        x = x if x.shape[axis] == shape[axis] else x.repeat(shape[axis], axis)
    return x
