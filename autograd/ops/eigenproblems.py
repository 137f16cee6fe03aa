"""The eigenvalues of a general matrix, and least squares."""

import functools
from typing import Any

import numpy as np

from autograd.engine.bundles import several
from autograd.engine.conjugates import adjoint, conj, squared_size
from autograd.engine.dispatch import implements
from autograd.graph import Array
from autograd.ops.arguments import as_dtype, as_float
from autograd.ops.decompositions import (
    arbitrary,
    conjugated,
    gaps,
    over,
    repeats,
    turn_of,
    unturned,
    varies,
    with_diagonal,
)
from autograd.ops.linalg import SQUARE, result_type


def _eig_gradient(g: Array, out: Array, a: Array) -> Array:
    (gw, gv), (w, v) = g, out
    if varies(gw, gv):
        v = arbitrary(v, repeats(w))
    # Each vector has length 1, and its largest element is real.
    largest = np.argmax(np.where(v.imag == 0, np.abs(v), 0), -2, keepdims=True)
    gv = unturned(gv, v, turn_of(gv, v), np.arange(v.shape[-1])[:, None] == largest)
    gv = gv - v * np.sum(conj(v) * gv, -2, keepdims=True).real
    return np.linalg.solve(adjoint(v), with_diagonal(over(adjoint(v) @ gv, conj(gaps(w)), w), gw) @ adjoint(v))


# NumPy may give real results if it can. An op's dtype has to be the same for any numbers.
_eig = several(
    lambda a: tuple(x.astype(np.result_type(x, 1j)) for x in np.linalg.eig(a)),
    conjugated(_eig_gradient),
    name="eig",
    hint=f"{SQUARE}.",
    core=(2,),
)


@implements(np.linalg.eig)
def eig(a: Array) -> Any:
    w, v = _eig(a)
    if _may_be_real(a.dtype) and not np.any(w.imag):
        w, v = w.real.copy(), v.real.copy()
    return result_type(np.linalg.eig)(w, arbitrary(v, repeats(w)))


@functools.cache
def _may_be_real(dtype: np.dtype) -> bool:
    return np.isrealobj(np.linalg.eigvals(np.eye(1, dtype=dtype)))


@implements(np.linalg.eigvals)
def eigvals(a: Array) -> Array:
    return eig(a)[0]


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple:
    a, b = as_float(a), as_float(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(f"lstsq needs a matrix and as many rows of b, not shapes {a.shape} and {b.shape}.")
    dtype, (rows, columns) = np.result_type(a, b), a.shape
    a, b = (as_dtype(x, np.promote_types(x.dtype, float)) for x in (a, b))  # as NumPy does
    cutoff = np.finfo(float).eps * max(a.shape) if rcond is None else rcond if rcond >= 0 else np.finfo(float).eps / 2
    x, s = np.linalg.pinv(a, cutoff) @ b, np.linalg.svdvals(a)
    rank = np.sum(s > cutoff * s[:1]).astype(np.int32)
    misfit = (b - a @ x).reshape(rows, b.shape[1] if b.ndim > 1 else 1)
    residuals = squared_size(misfit).sum(0) if rank == columns < rows else np.empty(0)
    return as_dtype(x, dtype), as_dtype(residuals, np.finfo(dtype).dtype), rank, as_dtype(s, np.finfo(dtype).dtype)
