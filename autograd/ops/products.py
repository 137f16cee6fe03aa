"""Matrix and tensor products."""

from __future__ import annotations

import math

import numpy as np

from autograd.dispatch import implements
from autograd.graph import Array
from autograd.ops.shapes import as_array
from autograd.tensor import Primitive


def _matmul_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b
    if a.ndim == 1:
        return b @ g if b.ndim == 2 else (b @ g[..., None])[..., 0]
    return g @ b.mT


def _matmul_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return g @ a if a.ndim == 2 else (g[..., None, :] @ a)[..., 0, :]
    return a.mT @ g


_matmul = Primitive(
    np.matmul,
    _matmul_left,
    _matmul_right,
    hint="The left's last size must equal the right's number of rows: transpose or reshape one of them.",
)


_dot = Primitive(np.dot, _matmul_left, _matmul_right, hint=_matmul.hint)  # quicker to call, for two matrices


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    if a.ndim > 2 and b.ndim == 2 and a.shape[-1] == b.shape[0]:  # one large product beats many small ones
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return (rows @ b).reshape(*a.shape[:-1], b.shape[1])
    return _matmul(a, b)


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if a.ndim == b.ndim == 2:
        return _dot(a, b)
    if b.ndim <= 2:
        return matmul(a, b)
    others = (*b.shape[:-2], b.shape[-1])
    columns = b.transpose(-2, *range(b.ndim - 2), -1).reshape(b.shape[-2], math.prod(others))
    return matmul(a, columns).reshape(*a.shape[:-1], *others)
