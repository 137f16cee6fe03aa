"""Gradients for many rows of a Jacobian at once, where each element matters to only a few of them.

For y = x[1:] - x[:-1] with three elements in x, the Jacobian [[-1, 1, 0], [0, -1, 1]] is held in two layers:

    gradients  [[0, 1, 1], [-1, -1, 0]]
    owners     [[0, 0, 1], [ 0,  1, 0]]     the row that each belongs to. For a gradient of 0, any will do

Both have the layers along a first axis, and then the node's shape. The owners may have size 1 where they don't vary.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from autograd.engine.sums import add_into, dtype_for_sum, whole, wide_sum
from autograd.graph import Array
from autograd.ops.arguments import Shape
from autograd.ops.shapes import spread

Layers = tuple[np.ndarray, Array]  # owners and gradients


class Inbox:
    """The layers that a node has been sent."""

    def __init__(self) -> None:
        self.owners: dict[int, np.ndarray] = {}  # both by the id of the owners
        self.sums: dict[int, Array] = {}
        self.depth = 0

    def add(self, owners: np.ndarray, g: Array) -> int:
        """Returns how many more elements it now holds. Elementwise ops pass on the very same owners, so those merge."""
        if (key := id(owners)) in self.sums:
            add_into(self.sums, key, g)
            return 0
        self.owners[key], self.sums[key] = owners, g
        self.depth += len(owners)
        return g.size

    def apart(self) -> Iterable[Layers]:
        return zip(self.owners.values(), map(whole, self.sums.values()))  # noqa: B905  (strict= is slow to pass)

    def stacked(self) -> Layers:
        """All the layers in one pair of arrays, which then takes the place of the parts."""
        if len(self.owners) > 1:
            owners = np.concatenate([filled(owners, g.shape) for owners, g in self.apart()])
            g = np.concatenate([g for _, g in self.apart()])
            self.owners, self.sums = {id(owners): owners}, {id(owners): g}
        (layers,) = self.apart()
        return layers


def filled(owners: np.ndarray, shape: Shape) -> np.ndarray:
    return owners if owners.shape == shape else spread(owners, shape=shape)


def folded(owners: np.ndarray, g: Array, shape: Shape) -> Layers:
    """Undo a broadcast from `shape`. One row's elements are added up, but different rows need different layers."""
    first = g.ndim - len(shape)  # the axes before this are the layers', and those that broadcasting added
    stretched = [axis for axis in range(1, g.ndim) if axis < first or g.shape[axis] != shape[axis - first]]
    if summed := tuple([axis for axis in stretched if owners.shape[axis] == 1]):
        g = wide_sum(g, summed, keepdims=True)
    order = 0, *stretched, *[axis for axis in range(1, g.ndim) if axis not in stretched]
    depth = math.prod([g.shape[axis] for axis in (0, *stretched)])
    sizes = [1 if axis in stretched else owners.shape[axis] for axis in range(first, g.ndim)]
    return owners.transpose(order).reshape(depth, *sizes), g.transpose(order).reshape(depth, *shape)


def written_out(owners: np.ndarray, g: np.ndarray, rows: range, are_all: bool, total: Array = None) -> np.ndarray:
    """The gradients of some `rows`, one after another along a first axis, plus `total`. That may be written over."""
    shape, wide = g.shape[1:], dtype_for_sum(g.dtype, len(g)) or g.dtype
    total = np.zeros((len(rows), *shape), wide) if total is None else np.ascontiguousarray(total, wide)
    elements = np.arange(math.prod(shape)).reshape(shape)
    places, values = (owners * elements.size + elements).ravel(), g.astype(wide, copy=False).ravel()
    if not are_all:
        places -= rows.start * elements.size
        is_inside = (places >= 0) & (places < total.size)
        places, values = places[is_inside], values[is_inside]
    np.add.at(total.reshape(-1), places, values)
    return total.astype(g.dtype, copy=False)


def selected(owners: np.ndarray, g: Array, rows: range) -> Array:
    """As `written_out`, for a program to compile: that is quicker with a mask than with an index array."""
    is_own = owners[:, None] == np.array(rows).reshape(-1, *[1] * (g.ndim - 1))
    each = np.where(is_own, g[:, None], 0)
    return each.reshape(each.shape[1:]) if len(g) == 1 else wide_sum(each, 0).astype(g.dtype, copy=False)
