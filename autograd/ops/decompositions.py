"""Matrix factorisations.

The vectors of a repeated eigenvalue or singular value are an arbitrary choice, with no derivative.
The rules leave them out, and `_arbitrary` turns the gradient into NaN if the result does use one.
"""

from typing import Any

import numpy as np

from autograd.engine.bundles import several
from autograd.engine.dispatch import UnsupportedOption, implements
from autograd.graph import Array
from autograd.ops.arguments import Shape
from autograd.ops.elementwise import no_slope_at
from autograd.ops.linalg import SQUARE, inverse_for_gradient, result_type
from autograd.tensor import Primitive, Tensor


def _lower_half(x: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    weights = np.tri(x.shape[-1], dtype=x.dtype)
    weights.flat[:: len(weights) + 1] = 0.5
    return x * weights


def _onto_lower(gradient: Array) -> Array:
    """NumPy reads one triangle of a symmetric matrix, so each element there also stands for its mirror image."""
    return _lower_half(gradient + gradient.mT)


def _cholesky_gradient(g: Array, out: Array, a: Array) -> Array:
    inverse = np.linalg.inv(out)
    return _onto_lower(inverse.mT @ _lower_half(out.mT @ g) @ inverse)


_cholesky = Primitive(
    np.linalg.cholesky,
    _cholesky_gradient,
    hint=f"{SQUARE}, positive definite. If rounding has spoiled that, add a small multiple of np.eye(n).",
)


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    return _cholesky(a.mT).mT.copy() if upper else _cholesky(a)


def _arbitrary(x: Array, where: Array) -> Array:
    return x if type(where) is np.ndarray and not where.any() else no_slope_at(x, where)


def _is_noise(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where a matrix `x` is 0, but for the rounding errors of the eigenvalues or singular `values`."""
    largest = np.maximum.reduce(np.abs(values), -1, initial=0)[..., None, None]
    return np.abs(x) <= 16 * np.finfo(values.dtype).eps * largest


def _is_repeated(values: np.ndarray) -> np.ndarray:
    return _is_noise(_gaps(values), values).sum(-2, keepdims=True) > 1


_noise, _repeated = Primitive(_is_noise), Primitive(_is_repeated)


def _gaps(values: Array) -> Array:
    return values[..., None, :] - values[..., :, None]


def _over(numerator: Array, denominator: Array, values: Array) -> Array:
    return numerator / np.where(_noise(denominator, values), np.inf, denominator)


def _with_diagonal(x: Array, diagonal: Array) -> Array:
    return np.where(np.eye(x.shape[-1], dtype=bool), diagonal[..., None, :], x)


def _varies(*gradients: Array) -> bool:
    """Whether the gradient of repeated values may change with them. The second derivative then needs their vectors."""
    return any(isinstance(g, Tensor) and g.requires_grad for g in gradients)


def _eigh_gradient(g: Array, out: Array, a: Array, UPLO: str = "L") -> Array:
    (gw, gv), (w, v) = g, out
    if _varies(gw, gv):
        v = _arbitrary(v, _repeated(w))
    return _read_from_below(_onto_lower(v @ _with_diagonal(_over(v.mT @ gv, _gaps(w), w), gw) @ v.mT), UPLO)


_eigh = several(np.linalg.eigh, _eigh_gradient, hint=f"{SQUARE}.")


def _eigvalsh_gradient(g: Array, out: Array, a: Array) -> Array:
    v = eigh(a)[1] if _varies(g) else _eigh(a)[1]
    return _onto_lower(v * g[..., None, :] @ v.mT)


_eigvalsh = Primitive(np.linalg.eigvalsh, _eigvalsh_gradient, hint=_eigh.hint)


def _read_from_below(a: Array, triangle: str) -> Array:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}.")
    return a if triangle.upper() == "L" else a.mT


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> Any:
    w, v = _eigh(a, UPLO=UPLO)
    return result_type(np.linalg.eigh)(w, _arbitrary(v, _repeated(w)))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return _eigvalsh(_read_from_below(a, UPLO))


def _thin(basis: Array, g: Array, k: int) -> tuple[Array, Array]:
    """The first k columns of a basis and their gradient. The other columns move only to stay orthogonal to them."""
    if basis.shape[-1] == k:
        return basis, g
    first, rest = basis[..., :k], basis[..., k:]
    return first, g[..., :k] - rest @ (g[..., k:].mT @ first)


def _free_columns(shape: Shape, s: Array) -> Array:
    """Which singular vectors are arbitrary. With more rows than singular values, the missing values count as 0."""
    (rows, columns), k = shape, s.shape[-1]
    if rows == k:
        return _repeated(s)
    repeated = _repeated(np.concatenate([s, np.zeros((*s.shape[:-1], min(rows - k, 2)), s.dtype)], -1))
    return repeated[..., np.minimum(np.arange(columns), k)]


def _singular_vectors(u: Array, s: Array, vh: Array) -> tuple[Array, Array]:
    """`u` and `vh`, with the arbitrary vectors marked."""
    left, right = u.shape[-2:], (vh.shape[-1], vh.shape[-2])
    free = _free_columns(left, s)
    return _arbitrary(u, free), _arbitrary(vh, (free if left == right else _free_columns(right, s)).mT)


def _svd_gradient(g: Array, out: Array, a: Array, full_matrices: bool) -> Array:
    (gu, gs, gvh), (u, s, vh) = g, out
    k, row = s.shape[-1], s[..., None, :]
    if _varies(*g):
        u, vh = _singular_vectors(u, s, vh)
    (u, gu), (v, gv) = _thin(u, gu, k), _thin(vh.mT, gvh.mT, k)
    along_u, along_v = u.mT @ gu, v.mT @ gv
    turn_u, turn_v = (along_u - along_u.mT) / 2, (along_v - along_v.mT) / 2
    inner = _over(turn_u + turn_v, _gaps(s), s) + _over(turn_u - turn_v, row + row.mT, s)
    left = u @ _with_diagonal(inner, gs)
    if a.shape[-2] > k:
        left = left + _over(gu - u @ along_u, row, s)
    return left @ v.mT + u @ _over(gv - v @ along_v, row, s).mT if a.shape[-1] > k else left @ v.mT


_svd = several(np.linalg.svd, _svd_gradient)


def _svdvals_gradient(g: Array, out: Array, a: Array) -> Array:
    u, _, vh = svd(a, full_matrices=False) if _varies(g) else _svd(a, full_matrices=False)
    return u * g[..., None, :] @ vh


_svdvals = Primitive(np.linalg.svdvals, _svdvals_gradient)


def _symmetric_svd(a: Array) -> tuple[Array, Array, Array]:
    w, v = eigh(a)
    order = np.argsort(np.abs(w))[..., ::-1]
    w, u = np.take_along_axis(w, order, -1), np.take_along_axis(v, order[..., None, :], -1)
    return u, np.abs(w), np.where(w[..., None, :] < 0, -u, u).mT


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if hermitian:
        u, s, vh = _symmetric_svd(a)
    elif compute_uv:
        u, s, vh = _svd(a, full_matrices=bool(full_matrices))
        u, vh = _singular_vectors(u, s, vh)
    else:
        s = _svdvals(a)
    return result_type(np.linalg.svd)(u, s, vh) if compute_uv else s


@implements(np.linalg.svdvals)
def svdvals(x: Array) -> Array:
    return _svdvals(x)


def _qr_gradient(g: Array, out: Array, a: Array, mode: str) -> Array:
    (gq, gr), (q, r), k = g, out, min(a.shape[-2:])
    (q, gq), is_wide = _thin(q, gq, k), a.shape[-1] > k
    if is_wide:  # the first k columns decide Q, and the rest of R is Qᵀ times the others
        gq = gq + a[..., k:] @ gr[..., k:].mT
    square = r[..., :k, :k]
    half = _lower_half(square @ gr[..., :k, :k].mT - gq.mT @ q)
    gradient = (gq + q @ (half + half.mT)) @ inverse_for_gradient(square, "qr").mT
    return np.concatenate([gradient, q @ gr[..., k:]], -1) if is_wide else gradient


_qr = several(np.linalg.qr, _qr_gradient)


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise UnsupportedOption(f"mode={mode!r}")
    q, r = _qr(a, mode="reduced" if mode == "r" else mode)
    if q.shape[-1] > a.shape[-1] + 1:  # two or more columns complete the basis, in any of many ways
        q = _arbitrary(q, np.arange(q.shape[-1]) >= a.shape[-1])
    return r if mode == "r" else result_type(np.linalg.qr)(q, r)
