"""Running sums and products, and `prod`, whose gradient is made of running products.

A product divided by a factor is the quick way to that factor's gradient. It fails at a zero, and so do
its own derivatives, so it is only a short cut for plain arrays.
"""

from collections.abc import Callable

import numpy as np

from autograd.engine.dispatch import FUNCTIONS, implements
from autograd.engine.sums import dtype_for_sum
from autograd.graph import Array
from autograd.ops.arguments import Axis, DType, as_dtype, axes_of, refuse
from autograd.ops.elementwise import is_moderate
from autograd.ops.rearranging import along
from autograd.ops.reductions import accumulation, in_rows, restore_axes
from autograd.ops.shapes import part
from autograd.tensor import Primitive


def _sums_from_the_end(x: Array, axis: int) -> Array:
    backwards = (*[slice(None)] * axis, slice(None, None, -1))
    return x[backwards].cumsum(axis, dtype_for_sum(x.dtype, x.shape[axis]))[backwards]


def _after(fill: int, x: Array, axis: int) -> Array:
    """`x`, with a layer of `fill` in front."""
    return np.concatenate([np.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), fill, x.dtype), x], axis)


def _products_before(x: Array, axis: int) -> Array:
    return np.cumprod(part(_after(1, x, axis), axis, slice(-1)), axis)


def products_of_the_others(rows: Array) -> Array:
    last = rows.ndim - 1
    return _products_before(rows, last) * _products_before(rows[..., ::-1], last)[..., ::-1]


def _cumprod_gradient(g: Array, out: Array, x: Array, axis: int) -> Array:
    if is_moderate(out):
        return _sums_from_the_end(g * out, axis) / x
    # Solve s[i] = g[i] + x[i + 1] * s[i + 1], looking twice as far ahead in each round.
    sums, factors, reach = np.moveaxis(g, axis, 0), np.moveaxis(x, axis, 0)[1:], 1
    while reach < x.shape[axis]:
        sums = np.concatenate([sums[:-reach] + factors * sums[reach:], sums[-reach:]])
        factors, reach = factors[:-reach] * factors[reach:], 2 * reach
    return _products_before(x, axis) * np.moveaxis(sums, 0, axis)


def _prod_gradient(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    if is_moderate(out):
        return restore_axes(g * out, x.shape, axis) / x
    if x.ndim == 0:
        return g
    axes = axes_of(x, axis)
    others = products_of_the_others(in_rows(x, axes))
    others = others.reshape(*others.shape[:-1], *[x.shape[each] for each in axes])
    return restore_axes(g, x.shape, axis) * np.moveaxis(others, range(-len(axes), 0), axes)


_cumsum = Primitive(
    np.add.accumulate,
    lambda g, out, x, axis: _sums_from_the_end(g, axis),
    name="cumsum",
    like=np.cumsum,
    moves=True,
    along="axis",
)
_cumprod = Primitive(np.multiply.accumulate, _cumprod_gradient, name="cumprod", like=np.cumprod, along="axis")
_prod = Primitive(np.multiply.reduce, _prod_gradient, name="prod", like=np.prod, along="axis")

prod = implements(np.prod)(accumulation(_prod, np.multiply))


def _scan(op: Primitive) -> Callable[..., Array]:
    def scan(a: Array, axis: int | None = None, dtype: DType = None, out: None = None) -> Array:
        refuse(out=out)
        a, axis = along(as_dtype(a, dtype), axis)
        return as_dtype(op(a, axis=axis), dtype)

    return scan


def _standard_scan(scan: Callable[..., Array], identity: int) -> Callable[..., Array]:
    def cumulative(
        x: Array, *, axis: int | None = None, dtype: DType = None, out: None = None, include_initial: bool = False
    ) -> Array:
        if axis is None and x.ndim > 1:
            raise ValueError("An array with several axes needs axis=.")
        result = scan(x, axis, dtype, out)
        return _after(identity, *along(result, axis)) if include_initial else result

    return cumulative


cumsum = implements(np.cumsum)(_scan(_cumsum))
cumprod = implements(np.cumprod)(_scan(_cumprod))

if hasattr(np, "cumulative_sum"):  # since NumPy 2.1
    FUNCTIONS[np.cumulative_sum] = _standard_scan(cumsum, 0)
    FUNCTIONS[np.cumulative_prod] = _standard_scan(cumprod, 1)
