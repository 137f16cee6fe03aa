"""Inverses, linear systems and determinants, of one matrix or of a stack."""

import functools
import operator

import numpy as np

from autograd.engine.bundles import several
from autograd.engine.conjugates import adjoint, conj
from autograd.engine.dispatch import Function, implements
from autograd.graph import Array
from autograd.ops.arguments import as_array, as_float
from autograd.ops.norms import magnitude
from autograd.ops.scans import products_of_the_others
from autograd.ops.shapes import shaped
from autograd.tensor import Primitive

SQUARE = "It needs square matrices in the last two axes"
INVERTIBLE = f"{SQUARE}, none of them singular. For others, there is np.linalg.pinv."


@functools.cache
def result_type(function: Function) -> Function:
    """The named tuple that NumPy's `function` returns, which has no public name."""
    return type(function(np.eye(1)))


_inv = Primitive(np.linalg.inv, lambda g, out, a: -(out.mT @ g @ out.mT), hint=INVERTIBLE, core=(2,))


def inverse_for_gradient(a: Array, of: str) -> Array:
    """For the rules of functions that accept a singular matrix, but have no derivative there."""
    try:
        return _inv(a)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            f"{of} has no gradient at a singular matrix. Add a small multiple of np.eye, or drop dependent columns."
        ) from None


@implements(np.linalg.inv)
def inv(a: Array) -> Array:
    return _inv(a)


def _both_gradients(of_b: Array, out: Array) -> tuple[Array, Array]:
    """The matrix's gradient follows from the right side's."""
    return -of_b * out.mT if out.shape[-1] == 1 else -of_b @ out.mT, of_b


def _solve_gradients(g: Array, out: Array, a: Array, b: Array) -> tuple[Array, Array]:
    return _both_gradients(np.linalg.solve(a.mT, g), out)


def _column_gradients(g: Array, out: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """In a Gaussian's `0.5 * b @ solve(a, b)`, `g` is half of `b` and `a` is symmetric. So `out` is enough."""
    is_large = type(a) is type(b) is type(g) is np.ndarray and a.shape[-1] >= 64
    if is_large and (share := _exact_share(g, b)) and np.isfinite(out).all() and np.array_equal(a, a.mT):
        return _both_gradients(share * out, out)
    return _solve_gradients(g, out, a, b)


def _exact_share(g: np.ndarray, b: np.ndarray) -> Array:
    """`g / b`, if that is ±1, ±1/2, ±1/4... throughout, and otherwise 0. Such a factor rounds nothing."""
    if g.dtype.kind != "f" or g.shape != b.shape or not b.any():
        return 0
    largest = np.abs(b).argmax()
    share = g.flat[largest] / b.flat[largest]
    is_power_of_two = abs(np.frexp(share)[0]) == 0.5
    return share if is_power_of_two and abs(share) <= 1 and np.array_equal(g / share, b) else 0


_solve = Primitive(
    np.linalg.solve,
    _solve_gradients,
    joint=True,
    hint=f"{INVERTIBLE} The right side needs as many rows as they have.",
    core=(2, 2),
)
_solve_column = _solve.but(rules=[_column_gradients])  # apart, so that a graph need not keep a wide right side


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    if b.ndim != 1:
        return (_solve_column if b.shape[1:] == (1,) else _solve)(a, b)
    column = _solve_column(a, shaped(b, (b.size, 1)))
    return shaped(column, column.shape[:-1])


def _cofactors_of(a: np.ndarray) -> np.ndarray:
    """The gradient of the determinant. Unlike det(a) inv(a)ᵀ, it exists for singular matrices too."""
    det = np.linalg.det(a)[..., None, None]
    regular = (np.abs(det) >= np.finfo(det.dtype).tiny) & np.isfinite(det)
    if regular.all():
        return det * np.linalg.inv(a).mT
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    singular = np.sign(np.linalg.det(u @ vh))[..., None, None] * conj(
        (u * products_of_the_others(s)[..., None, :]) @ vh
    )
    return np.where(finite, singular, np.nan)


def _is_well_conditioned(a: np.ndarray) -> np.bool_:
    if a.size == 0 or not np.isfinite(a).all():
        return np.bool_(a.size == 0)
    return np.all(np.linalg.cond(a) < np.finfo(a.dtype).eps ** (-1 / 3))


def _cofactors_gradient(g: Array, out: Array, a: Array) -> Array:
    if _well_conditioned(a):
        inverse = np.linalg.inv(a).mT
        return np.sum(inverse * g, (-2, -1), keepdims=True) * out - out @ g.mT @ inverse
    # A cofactor is linear in each of the other rows, so put each row of g in its place in turn.
    scale = magnitude(g, axis=(-2, -1)) / magnitude(a, axis=(-2, -1))
    is_replaced = np.eye(a.shape[-1], dtype=bool)[:, :, None]
    variants = np.where(is_replaced, (g / scale)[..., None, :, :], a[..., None, :, :])
    return scale * np.where(is_replaced, 0, _cofactors(variants)).sum(-3)


_well_conditioned = Primitive(_is_well_conditioned)
_cofactors = Primitive(_cofactors_of, _cofactors_gradient, name="cofactors", core=(2,))
_det = Primitive(np.linalg.det, lambda g, out, a: g[..., None, None] * _cofactors(a), hint=f"{SQUARE}.", core=(2,))


@implements(np.linalg.det)
def det(a: Array) -> Array:
    return _det(a)


def _slogdet_gradient(g: Array, out: Array, a: Array) -> Array:
    of_log = g[1] + (g[0] * out[0]).imag * 1j if a.dtype.kind == "c" else g[1]  # a complex sign turns smoothly
    return of_log[..., None, None] * inverse_for_gradient(a, "slogdet").mT


_slogdet = several(np.linalg.slogdet, _slogdet_gradient, hint=_det.hint, core=(2,))


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> tuple:
    sign, size = _slogdet(a)
    return result_type(np.linalg.slogdet)(sign if a.dtype.kind == "c" else np.sign(sign), size)


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power of shape {a.shape} failed. {SQUARE}.")
    n = operator.index(n)
    if n == 0:
        return np.where(False, a, np.eye(a.shape[-1], dtype=a.dtype))  # in the graph, with a gradient of 0
    result = base = inv(a) if n < 0 else a
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def _pinv_gradient(g: Array, out: Array, a: Array, cutoff: Array) -> Array:
    """The gradient among matrices of the same rank."""
    if a.shape[-2] < a.shape[-1]:  # keep the square products small
        return _pinv_gradient(g.mT, out.mT, a.mT, cutoff).mT
    columns, rows = g.mT @ (out @ adjoint(out)), adjoint(out) @ (out @ g.mT)
    return conj(columns - a @ (out @ columns) + rows - rows @ (out @ a)) - out.mT @ (g @ out.mT)


_pinv = Primitive(np.linalg.pinv, _pinv_gradient, None)


def hermitian_from_below(a: Array) -> Array:
    """The matrix that LAPACK sees when it reads only the lower triangle."""
    below = np.tril(a, -1)
    return below + adjoint(below) + np.where(np.eye(a.shape[-1], dtype=bool), a.real, 0)


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: Array = None, hermitian: bool = False, *, rtol: Array = ...) -> Array:
    if rcond is not None and rtol is not ...:
        raise ValueError("rcond and rtol are two names for one option. Give only one.")
    a = as_float(a)
    if hermitian:  # NumPy reads only the lower triangle
        a = hermitian_from_below(a)
    if rcond is None and rtol is ...:
        return _pinv(a, 1e-15)
    noise = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    cutoff = as_array(rcond if rcond is not None else noise if rtol is None else rtol)
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    kept = s > cutoff[..., None] * s[..., :1]
    if np.all(kept | (s <= noise * s[..., :1])):
        return _pinv(a, cutoff)
    kept = kept[..., None, :]  # more than noise is cut off, so the result depends on where the cut falls
    return np.where(kept, adjoint(vh), 0) / np.where(kept, s[..., None, :], 1) @ adjoint(np.where(kept, u, 0))
