"""Matrix factorisations.

The vectors of a repeated eigenvalue or singular value are an arbitrary choice, with no derivative.
The rules leave them out, and `arbitrary` turns the gradient into NaN if the result does use one.
A complex vector could also be turned by any angle. LAPACK makes one of its elements real, and `unturned` follows that.
"""

import functools
from typing import Any

import numpy as np

from autograd.engine.bundles import several
from autograd.engine.conjugates import adjoint, conj
from autograd.engine.dispatch import Function, UnsupportedOption, implements
from autograd.graph import Array
from autograd.ops.arguments import Shape
from autograd.ops.elementwise import no_slope_at
from autograd.ops.linalg import SQUARE, inverse_for_gradient, result_type
from autograd.tensor import Primitive, Tensor


def conjugated(rule: Function) -> Function:
    """A rule as textbooks write it, for gradients as users get them, made into one for the sweep."""
    return functools.wraps(rule)(lambda g, out, *args, **options: conj(rule(conj(g), out, *args, **options)))


def unturned(g: Array, vectors: Array, turn: Array, is_real: Array) -> Array:
    """The gradient `g` of complex column vectors that stay real at `is_real`, given that for their angles."""
    pivots = np.where(is_real & (np.abs(vectors) > np.finfo(vectors.dtype).eps ** 0.5), vectors.real, np.inf)
    return g - 1j * (turn[..., None, :] / pivots)


def turn_of(g: Array, vectors: Array) -> Array:
    return np.sum(conj(vectors) * g, -2).imag


def _row(number: int, of: Array) -> np.ndarray:
    return np.arange(of.shape[-2])[:, None] == number


def _lower_half(x: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    weights = np.tri(x.shape[-1], dtype=x.dtype)
    weights.flat[:: len(weights) + 1] = 0.5
    return x * weights


def _onto_lower(gradient: Array) -> Array:
    """NumPy reads one triangle of a symmetric matrix, so each element there also stands for its mirror image."""
    return _lower_half(gradient + adjoint(gradient))


def _cholesky_gradient(g: Array, out: Array, a: Array) -> Array:
    inverse = np.linalg.inv(out)
    return _onto_lower(adjoint(inverse) @ _lower_half(adjoint(out) @ g) @ inverse)


_cholesky = Primitive(
    np.linalg.cholesky,
    conjugated(_cholesky_gradient),
    hint=f"{SQUARE}, positive definite. If rounding has spoiled that, add a small multiple of np.eye(n).",
    core=(2,),
)


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    return _cholesky(a.mT).mT.copy() if upper else _cholesky(a)


def arbitrary(x: Array, where: Array) -> Array:
    return x if type(where) is np.ndarray and not where.any() else no_slope_at(x, where)


def _is_noise(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where a matrix `x` is 0, but for the rounding errors of the eigenvalues or singular `values`."""
    largest = np.maximum.reduce(np.abs(values), -1, initial=0)[..., None, None]
    return np.abs(x) <= 16 * np.finfo(values.dtype).eps * largest


def _is_repeated(values: np.ndarray) -> np.ndarray:
    return _is_noise(gaps(values), values).sum(-2, keepdims=True) > 1


_noise, repeats = Primitive(_is_noise, core=(2, 1)), Primitive(_is_repeated, core=(1,))


def gaps(values: Array) -> Array:
    return values[..., None, :] - values[..., :, None]


def over(numerator: Array, denominator: Array, values: Array) -> Array:
    return numerator / np.where(_noise(denominator, values), np.inf, denominator)


def with_diagonal(x: Array, diagonal: Array) -> Array:
    return np.where(np.eye(diagonal.shape[-1], dtype=bool), diagonal[..., None, :], x)


def varies(*gradients: Array) -> bool:
    """Whether the gradient of repeated values may change with them. The second derivative then needs their vectors."""
    return any(isinstance(g, Tensor) and g.requires_grad for g in gradients)


def eigh_gradient(g: Array, out: Array, a: Array, UPLO: str = "L") -> Array:
    (gw, gv), (w, v) = g, out
    if varies(gw, gv):
        v = arbitrary(v, repeats(w))
    if v.dtype.kind == "c":
        gv = unturned(gv, v, turn_of(gv, v), _row(0 if UPLO.upper() == "L" else v.shape[-1] - 1, v))
    return _read_from_below(_onto_lower(v @ with_diagonal(over(adjoint(v) @ gv, gaps(w), w), gw) @ adjoint(v)), UPLO)


_eigh = several(np.linalg.eigh, conjugated(eigh_gradient), hint=f"{SQUARE}.", core=(2,))


def _eigvalsh_gradient(g: Array, out: Array, a: Array) -> Array:
    v = eigh(a)[1] if varies(g) else _eigh(a)[1]
    return _onto_lower(v * g[..., None, :] @ adjoint(v))


_eigvalsh = Primitive(np.linalg.eigvalsh, conjugated(_eigvalsh_gradient), hint=_eigh.hint, core=(2,))


def _read_from_below(a: Array, triangle: str) -> Array:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}.")
    return a if triangle.upper() == "L" else adjoint(a)


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> Any:
    w, v = _eigh(a, UPLO=UPLO)
    return result_type(np.linalg.eigh)(w, arbitrary(v, repeats(w)))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return _eigvalsh(_read_from_below(a, UPLO))


def _thin(basis: Array, g: Array, k: int) -> tuple[Array, Array]:
    """The first k columns of a basis and their gradient. The other columns move only to stay orthogonal to them."""
    if basis.shape[-1] == k:
        return basis, g
    first, rest = basis[..., :k], basis[..., k:]
    return first, g[..., :k] - rest @ (adjoint(g[..., k:]) @ first)


def _free_columns(shape: Shape, s: Array, is_complex: bool) -> Array:
    """Which singular vectors are arbitrary. With more rows than singular values, the missing values count as 0."""
    (rows, columns), k = shape, s.shape[-1]
    if rows == k:
        return repeats(s)
    repeated = repeats(np.concatenate([s, np.zeros((*s.shape[:-1], min(rows - k, 2)), s.dtype)], -1))
    return repeated[..., np.minimum(np.arange(columns), k)] | (is_complex & (np.arange(columns) >= k))


def _singular_vectors(u: Array, s: Array, vh: Array) -> tuple[Array, Array]:
    """`u` and `vh`, with the arbitrary vectors marked."""
    left, right = u.shape[-2:], (vh.shape[-1], vh.shape[-2])
    is_complex = u.dtype.kind == "c"
    free = _free_columns(left, s, is_complex)
    return arbitrary(u, free), arbitrary(vh, (free if left == right else _free_columns(right, s, is_complex)).mT)


def _svd_gradient(g: Array, out: Array, a: Array, full_matrices: bool) -> Array:
    (gu, gs, gvh), (u, s, vh) = g, out
    k, row = s.shape[-1], s[..., None, :]
    if varies(*g):
        u, vh = _singular_vectors(u, s, vh)
    (u, gu), (v, gv) = _thin(u, gu, k), _thin(adjoint(vh), adjoint(gvh), k)
    if u.dtype.kind == "c":
        turn = turn_of(gu, u) + turn_of(gv, v)
        gu, gv = (
            (gu, unturned(gv, v, turn, _row(0, v)))
            if a.shape[-2] >= a.shape[-1]
            else (unturned(gu, u, turn, _row(0, u)), gv)
        )
    along_u, along_v = adjoint(u) @ gu, adjoint(v) @ gv
    turn_u, turn_v = (along_u - adjoint(along_u)) / 2, (along_v - adjoint(along_v)) / 2
    inner = over(turn_u + turn_v, gaps(s), s) + over(turn_u - turn_v, row + row.mT, s)
    left = u @ (inner + with_diagonal(0, gs))
    if a.shape[-2] > k:
        left = left + over(gu - u @ along_u, row, s)
    return left @ adjoint(v) + u @ adjoint(over(gv - v @ along_v, row, s)) if a.shape[-1] > k else left @ adjoint(v)


_svd = several(np.linalg.svd, conjugated(_svd_gradient), core=(2,))


def _svdvals_gradient(g: Array, out: Array, a: Array) -> Array:
    u, _, vh = svd(a, full_matrices=False) if varies(g) else _svd(a, full_matrices=False)
    return u * g[..., None, :] @ vh


_svdvals = Primitive(np.linalg.svdvals, conjugated(_svdvals_gradient), core=(2,))


def _symmetric_svd(a: Array) -> tuple[Array, Array, Array]:
    w, v = eigh(a)
    order = np.argsort(np.abs(w))[..., ::-1]
    w, u = np.take_along_axis(w, order, -1), np.take_along_axis(v, order[..., None, :], -1)
    return u, np.abs(w), adjoint(np.where(w[..., None, :] < 0, -u, u))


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
        gq = gq + a[..., k:] @ adjoint(gr[..., k:])
    square = r[..., :k, :k]
    half = _lower_half(square @ adjoint(gr[..., :k, :k]) - adjoint(gq) @ q)
    gradient = (gq + q @ (half + adjoint(half))) @ adjoint(inverse_for_gradient(square, "qr"))
    return np.concatenate([gradient, q @ gr[..., k:]], -1) if is_wide else gradient


_qr = several(np.linalg.qr, conjugated(_qr_gradient), core=(2,))


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise UnsupportedOption(f"mode={mode!r}")
    q, r = _qr(a, mode="reduced" if mode == "r" else mode)
    if q.shape[-1] > a.shape[-1] + (q.dtype.kind != "c"):  # the basis can be completed in any of many ways
        q = arbitrary(q, np.arange(q.shape[-1]) >= a.shape[-1])
    return r if mode == "r" else result_type(np.linalg.qr)(q, r)
