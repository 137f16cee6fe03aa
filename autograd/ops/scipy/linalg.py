"""`scipy.linalg`, for `adapt`. Each reads the same triangle as SciPy's, so that the same elements get gradients."""

from typing import Any

import numpy as np
from scipy import linalg

from autograd.engine.bundles import several
from autograd.engine.conjugates import adjoint, conj
from autograd.engine.dispatch import FUNCTIONS, Function, UnsupportedOption, implements
from autograd.graph import Array
from autograd.ops.arguments import as_array, as_float, refuse
from autograd.ops.decompositions import arbitrary, conjugated, eigh_gradient, repeats
from autograd.ops.linalg import SQUARE, hermitian_from_below
from autograd.ops.norms import magnitude
from autograd.tensor import Primitive


def _matrix(a: Array, check_finite: bool = True) -> Array:
    a = np.atleast_2d(as_float(a))
    if check_finite and not np.isfinite(a).all():
        raise ValueError("array must not contain infs or NaNs")
    return a


@implements(linalg.solve)
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    a, kind = _matrix(a, check_finite), (assume_a or "gen")[:3]
    if kind in ("her", "pos"):
        a = hermitian_from_below(a if lower else adjoint(a))
        if kind == "pos":
            np.linalg.cholesky(a)  # raises unless it is
    elif kind == "sym":
        a = np.where(np.tri(a.shape[-1], dtype=bool) == lower, a, a.mT)
    elif kind != "gen":
        raise UnsupportedOption(f"assume_a={assume_a!r}")
    return np.linalg.solve(a.mT if transposed else a, np.atleast_1d(as_float(b)))


def _triangular_gradients(g: Array, out: Array, a: Array, b: Array, lower: bool, unit_diagonal: bool) -> list[Array]:
    of_b = _triangular(a.mT, g, lower=not lower, unit_diagonal=unit_diagonal)
    return [np.tril(-of_b @ out.mT, -unit_diagonal) if lower else np.triu(-of_b @ out.mT, unit_diagonal), of_b]


_triangular: Primitive = Primitive(
    lambda a, b, **options: linalg.solve_triangular(a, b, check_finite=False, **options),
    _triangular_gradients,
    name="solve_triangular",
    joint=True,
    hint=f"{SQUARE}, with no 0 on the diagonal.",
)


@implements(linalg.solve_triangular)
def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    a, b = _matrix(a, check_finite), as_float(b)
    if trans not in (0, "N"):
        a, lower = a.mT if trans in (1, "T") else adjoint(a), not lower
    x = _triangular(a, b[:, None] if b.ndim == 1 else b, lower=bool(lower), unit_diagonal=int(unit_diagonal))
    return x[..., 0] if b.ndim == 1 else x


@implements(linalg.cholesky)
def cholesky(a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.cholesky(_matrix(a, check_finite), upper=not lower)


@implements(linalg.cho_factor)
def cho_factor(a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> tuple:
    """SciPy leaves the other triangle as it was."""
    factor, a = cholesky(a, lower, check_finite=check_finite), _matrix(a, False)
    return np.where(np.tri(a.shape[-1], k=0 if lower else -1, dtype=bool) == lower, factor, a), lower


@implements(linalg.cho_solve)
def cho_solve(c_and_lower: tuple, b: Array, overwrite_b: bool = False, check_finite: bool = True) -> Array:
    c, lower = c_and_lower
    for trans in (0, 2) if lower else (2, 0):
        b = solve_triangular(c, b, trans, lower, check_finite=False)
    return b


def _expm_gradient(g: Array, out: Array, a: Array) -> Array:
    """The exponential of [[A, E], [0, A]] holds, in its corner, the derivative at A in the direction E."""
    n, scale = a.shape[-1], magnitude(g, axis=(-2, -1))
    return _expm(np.block([[a.mT, g / scale], [np.zeros(a.shape, a.dtype), a.mT]]))[..., :n, n:] * scale


_expm: Primitive = Primitive(linalg.expm, _expm_gradient, pure=True, hint=f"{SQUARE}.", core=(2,))


@implements(linalg.expm)
def expm(A: Array) -> Array:
    return _expm(_matrix(A, False))


# SciPy's own, since its vectors may have other signs than NumPy's.
_eigh = several(lambda a, UPLO: linalg.eigh(a, lower=UPLO == "L"), conjugated(eigh_gradient), name="eigh")


@implements(linalg.eigh)
def eigh(
    a: Array, b: Array = None, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True
) -> Any:
    refuse(b=b)
    w, v = _eigh(_matrix(a, check_finite), UPLO="L" if lower else "U")
    return w if eigvals_only else (w, arbitrary(v, repeats(w)))


@implements(linalg.svd)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: Any = True, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return np.linalg.svd(_matrix(a, check_finite), full_matrices, compute_uv)


@implements(linalg.norm)
def norm(a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.norm(a, ord, axis, keepdims)


def _by_places(arrange: Function) -> Function:
    """For a function that only arranges the elements of some vectors: let it arrange their numbers."""

    def matrix(c: Array, r: Array = None) -> Array:
        vectors = [
            as_array(x)
            for x in (c, conj(as_array(c)) if r is None and arrange is linalg.toeplitz else r)
            if x is not None
        ]
        if any(x.ndim != 1 for x in vectors):
            raise UnsupportedOption("anything but vectors")
        places = arrange(*np.split(np.arange(1, sum(map(len, vectors)) + 1), [len(c)])[: len(vectors)])
        return np.concatenate([np.zeros(1, vectors[0].dtype), *vectors])[places]

    return matrix


@implements(linalg.lstsq)
def lstsq(a: Array, b: Array, cond: float | None = None, check_finite: bool = True) -> tuple:
    x, residuals, rank, s = np.linalg.lstsq(_matrix(a, check_finite), b, np.finfo(float).eps if cond is None else cond)
    return x, residuals[0] if x.ndim == 1 and residuals.size else residuals, rank, s


FUNCTIONS.update({arrange: _by_places(arrange) for arrange in (linalg.toeplitz, linalg.hankel, linalg.circulant)})
FUNCTIONS[linalg.eigvals] = lambda a, check_finite=True: np.linalg.eigvals(_matrix(a, check_finite)) + 0j
FUNCTIONS[linalg.eigvalsh] = lambda a, **options: eigh(a, eigvals_only=True, **options)
FUNCTIONS[linalg.inv] = lambda a, overwrite_a=False, check_finite=True: np.linalg.inv(_matrix(a, check_finite))
FUNCTIONS[linalg.det] = lambda a, overwrite_a=False, check_finite=True: np.linalg.det(_matrix(a, check_finite))
