"""Matrix and tensor products."""

import math
from collections.abc import Sequence

import numpy as np

from autograd.engine.buffering import outer_products
from autograd.engine.conjugates import conj
from autograd.engine.dispatch import FUNCTIONS, implements
from autograd.engine.sums import long_product
from autograd.graph import Array
from autograd.ops.arguments import Axis, as_array, axes_of, integers, refuse
from autograd.ops.constants import needs_gradient
from autograd.ops.einsum import contract
from autograd.ops.shapes import part, shaped
from autograd.tensor import Primitive


def _column_times_row(a: Array, b: Array) -> Array:
    return a[..., None] * b if b.ndim == 1 else outer_products(a[..., None], b[..., None, :])


_outer_in_one_op = Primitive(_column_times_row, name="outer", inline=True, core=(1, 1))


def _outer_for_gradient(a: Array, b: Array) -> Array:
    """Of two vectors, or of each pair in two stacks. Unless it needs a gradient itself, vmap is quicker with one op."""
    return (_column_times_row if needs_gradient((a, b)) else _outer_in_one_op)(a, b)


def _matmul_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g * b if a.ndim == 1 else _outer_for_gradient(g, b)
    if a.ndim == 1:
        return b @ g if b.ndim == 2 else (b @ g[..., None])[..., 0]
    return g.dot(b.T) if g.ndim == 2 else g @ b.mT


def _matmul_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else _outer_for_gradient(a, g)
    if b.ndim == 1:
        return long_product(g, a) if a.ndim == 2 else (g[..., None, :] @ a)[..., 0, :]
    return a.T.dot(g) if g.ndim == 2 else a.mT @ g


_matmul = Primitive(
    np.matmul,
    _matmul_left,
    _matmul_right,
    hint="The left's last size must equal the right's number of rows: transpose or reshape one of them.",
)


_dot = Primitive(np.dot, _matmul_left, _matmul_right, hint=_matmul.hint)  # quicker to call, for matrices and vectors


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    if a.ndim > 2 and b.ndim == 2 and a.shape[-1] == b.shape[0]:  # one large product beats many small ones
        rows = shaped(a, (math.prod(a.shape[:-1]), a.shape[-1]))
        return shaped(_matmul(rows, b), (*a.shape[:-1], b.shape[1]))
    return _matmul(a, b)


@implements(np.dot)
def dot(a: Array, b: Array, out: None = None) -> Array:
    if out is not None:
        refuse(out=out)
    a, b = as_array(a), as_array(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if a.ndim <= 2 and b.ndim <= 2:
        return _dot(a, b)
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Array], *, out: None = None) -> Array:
    refuse(out=out)
    chain = [*map(as_array, arrays)]
    if len(chain) < 2:
        raise ValueError("multi_dot needs at least two arrays.")
    while len(chain) > 2:  # multiply away the longest axis first
        i = max(range(1, len(chain)), key=lambda i: len(chain[i]))
        chain[i - 1 : i + 1] = [dot(chain[i - 1], chain[i])]
    return dot(*chain)


@implements(np.tensordot)
def tensordot(a: Array, b: Array, axes: Axis = 2) -> Array:
    a, b = as_array(a), as_array(b)
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = axes_of(a, integers(of_a)), axes_of(b, integers(of_b))
    if [a.shape[i] for i in of_a] != [b.shape[j] for j in of_b]:
        raise ValueError(f"Axes {of_a} of shape {a.shape} and axes {of_b} of shape {b.shape} must have the same sizes.")
    left = tuple(range(a.ndim))
    right = tuple(of_a[of_b.index(j)] if j in of_b else a.ndim + j for j in range(b.ndim))
    return contract(a, b, left=left, right=right, kept=tuple(i for i in left + right if i not in of_a))


@implements(np.inner)
def inner(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.outer)
def outer(a: Array, b: Array, out: None = None) -> Array:
    refuse(out=out)
    a, b = as_array(a), as_array(b)
    return shaped(a, (a.size, 1)) * shaped(b, (b.size,))


@implements(np.linalg.outer)
def outer_of_vectors(x1: Array, x2: Array) -> Array:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("np.linalg.outer takes two vectors. np.outer flattens arrays of any shape.")
    return outer(x1, x2)


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    sizes = list(zip((1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape, strict=True))
    blocks = shaped(a, sum(((m, 1) for m, _ in sizes), ())) * shaped(b, sum(((1, n) for _, n in sizes), ()))
    return shaped(blocks, tuple(m * n for m, n in sizes))


def _last(x: Array, axis: int) -> Array:
    x = as_array(x)
    return x if axis == -1 and x.ndim else np.moveaxis(x, axis, -1)


_vecdot = Primitive(
    np.vecdot,
    lambda g, out, a, b: conj(g[..., None] * b),
    lambda g, out, a, b: g[..., None] * conj(a),
    hint="The two vectors must have the same length.",
    core=(1, 1),
)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Array, x2: Array, *, axis: int = -1, keepdims: bool = False) -> Array:
    result = _vecdot(_last(x1, axis), _last(x2, axis))
    return np.expand_dims(result, axis) if keepdims else result


@implements(np.vdot)
def vdot(a: Array, b: Array) -> Array:
    return _vecdot(*[shaped(x, (x.size,)) for x in map(as_array, (a, b))])


_NEXT, _PREVIOUS = np.array([1, 2, 0]), np.array([2, 0, 1])
_cross: Primitive = Primitive(
    lambda a, b: a[..., _NEXT] * b[..., _PREVIOUS] - a[..., _PREVIOUS] * b[..., _NEXT],
    lambda g, out, a, b: _cross(b, g),
    lambda g, out, a, b: _cross(g, a),
    name="cross",
    inline=True,
    core=(1, 1),
)


@implements(np.cross)
def cross(a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = _last(a, axisa), _last(b, axisb)
    lengths = {a.shape[-1], b.shape[-1]}
    if not lengths <= {2, 3}:
        raise ValueError(f"cross needs vectors of length 3 or 2, not {a.shape[-1]} and {b.shape[-1]}.")
    result = _cross(*[x if x.shape[-1] == 3 else np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 1)]) for x in (a, b)])
    if lengths == {2}:
        return part(result, -1, 2)
    return result if axisc == -1 else np.moveaxis(result, -1, axisc)


@implements(np.linalg.cross)
def cross_in_space(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError("np.linalg.cross needs vectors of length 3. Add a zero to each vector in the plane.")
    return cross(x1, x2, axis=axis)


FUNCTIONS[np.linalg.tensordot] = lambda x1, x2, *, axes=2: tensordot(x1, x2, axes)
