"""Laying arrays out on grids and in blocks, writing through masks, and reading between the points of a table."""

from typing import Any

import numpy as np

from autograd.engine import errors
from autograd.engine.dispatch import implements
from autograd.engine.trees import leaves
from autograd.graph import Array
from autograd.ops.arguments import Casting, as_array, as_dtype, as_float
from autograd.ops.constants import needs_gradient
from autograd.ops.shapes import shaped
from autograd.tensor import Tensor


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Array, subok: bool = False) -> tuple[Array, ...]:
    arrays = [*map(as_array, args)]
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)


@implements(np.meshgrid)
def meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> tuple[Array, ...]:
    vectors = [*map(as_array, xi)]
    lines = np.meshgrid(*[np.empty(x.size, bool) for x in vectors], sparse=True, indexing=indexing)
    grids = tuple(x.reshape(line.shape) for x, line in zip(vectors, lines, strict=True))
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


@implements(np.block)
def block(arrays: Array) -> Array:
    depth, first = 0, arrays
    while type(first) is list and first:
        depth, first = depth + 1, first[0]
    ndim = max([depth, *map(np.ndim, leaves(arrays))])

    def joined(x: Array, levels: int) -> Array:
        if isinstance(x, (list, tuple)) != bool(levels) or type(x) is tuple:
            raise ValueError("block needs lists, none of them empty, that are all nested to the same depth.")
        if levels:
            return np.concatenate([joined(item, levels - 1) for item in x], -levels)
        return shaped(as_array(x), (1,) * (ndim - np.ndim(x)) + np.shape(x))

    return joined(arrays, depth) if depth else arrays.copy()


def _write(target: Array, mask: Array, values: Array, how: str) -> None:
    if not isinstance(target, Tensor) and needs_gradient(values):
        raise errors.leak(f"{how} into an ndarray", "Start from np.zeros_like(t), or use np.where.", adaptable=True)
    target[mask] = values


@implements(np.copyto)
def copyto(dst: Array, src: Array, casting: Casting = "same_kind", where: Array = True) -> None:
    np.copyto(np.empty(1, dst.dtype), src if type(src) in (int, float) else np.zeros(1, as_array(src).dtype), casting)
    mask = ... if where is True else np.broadcast_to(where, dst.shape)
    _write(dst, mask, src if where is True else np.broadcast_to(as_array(src), dst.shape)[mask], "np.copyto")


@implements(np.place)
def place(arr: Array, mask: Array, vals: Array) -> None:
    mask, vals = as_array(mask).reshape(arr.shape) != 0, as_array(vals).reshape(-1)
    count = int(np.count_nonzero(mask))
    if count and not vals.size:
        raise ValueError("place needs at least one value to put in.")
    _write(arr, mask, vals[np.arange(count) % max(vals.size, 1)], "np.place")


@implements(np.putmask)
def putmask(a: Array, mask: Array, values: Array) -> None:
    mask, values = as_array(mask).reshape(a.shape) != 0, as_array(values).reshape(-1)
    if values.size:
        _write(a, mask, values[np.flatnonzero(mask) % values.size], "np.putmask")


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None, period: Array = None) -> Array:
    x, xp, fp = (as_dtype(y, np.promote_types(y.dtype, float)) for y in map(as_float, (x, xp, fp)))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp needs xp and fp to be vectors of one length, not shapes {xp.shape} and {fp.shape}.")
    if period is not None:
        period = abs(period)
        x, xp, left, right = x % period, xp % period, None, None
        order = np.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp, fp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period]), np.concatenate([fp[-1:], fp, fp[:1]])
    if np.any(xp[1:] < xp[:-1]):
        raise ValueError("interp needs xp in increasing order. Sort xp and fp with np.argsort(xp).")
    like = next((y for y in (x, xp, fp) if isinstance(y, Tensor)), x)  # an ndarray can't take a traced index
    xp, fp = (y if isinstance(y, Tensor) else np.zeros_like(like, y.dtype, shape=y.shape) + y for y in (xp, fp))
    before = np.clip(np.searchsorted(xp, x, "right") - 1, 0, max(len(xp) - 2, 0))
    after = np.minimum(before + 1, len(xp) - 1)
    start, width = np.take(xp, before), np.take(xp, after) - np.take(xp, before)
    low, high = np.take(fp, before), np.take(fp, after)
    line = (high - low) / np.where(width == 0, 1, width) * (x - start) + low
    inside = np.where(
        np.isfinite(line) & (width != 0),
        line,
        np.where(x == start + width, high, np.where((x == start) | (low == high), low, line)),
    )
    left, right = fp[0] if left is None else left, fp[-1] if right is None else right
    return np.where(x < xp[0], left, np.where(x > xp[-1], right, inside))[()]
