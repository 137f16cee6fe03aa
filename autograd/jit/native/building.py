"""Making nodes, and deciding which of them have to be in memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from autograd.graph import Array
from autograd.jit.native import arithmetic
from autograd.jit.native.nodes import Node, Ref, Shape, dense_strides, strides_after_reshape

BOOL = np.dtype(bool)
SHORT = 6  # terms. A sum of so few is written out, so that it fuses like any other formula
DEEPEST = 40  # ops in one formula, one inside the other


class Unsupported(Exception):
    """The instruction is left to NumPy."""


class Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def add(self, node: Node) -> Node:
        node.is_stored |= node.depth > DEEPEST or (node.kind == "map" and not node.shape)
        if node.is_stored:
            node.cost = node.depth = 0
        self.nodes.append(node)
        return node

    def number(self, x: Array, dtype: np.dtype) -> Ref:
        with np.errstate(all="ignore"):
            return Ref(Node("number", (), dtype, dtype.type(x)), (), ())

    def apply(self, function: Array, *args: Ref, dtype: np.dtype | None = None, template: str | None = None) -> Ref:
        """An elementwise op on operands of one dtype."""
        given, shape = args[-1].node.dtype, args[0].shape
        if function in (np.maximum, np.minimum) and given.kind == "f":
            template = arithmetic.extreme(function, given, False)
        if not (template := template or arithmetic.TEMPLATES[given.kind].get(function)):
            raise Unsupported
        shape = shape if all(arg.shape == shape for arg in args) else np.broadcast_shapes(*[arg.shape for arg in args])
        node = self.add(
            Node("map", shape, dtype or given, (function, template), [arg.broadcast(shape) for arg in args])
        )
        node.cost += 8 * (function in (np.divide, np.sqrt) and not node.is_stored)
        return node.whole()

    def cast(self, ref: Ref, dtype: np.dtype) -> Ref:
        if ref.node.dtype == dtype:
            return ref
        if not (template := arithmetic.conversion(ref.node.dtype, dtype)):
            raise Unsupported
        return self.apply(dtype.type, ref, dtype=dtype, template=template)

    def where(self, condition: Ref, x: Ref, y: Ref) -> Ref:
        return self.apply(np.where, condition, x, y, template=arithmetic.SELECT)

    def stored(self, ref: Ref, strides: Shape | None = None) -> Ref:
        """The same numbers in memory, with these strides if they matter."""
        if (
            ref.node.kind == "number"
            or (strides is not None and not ref.lies_as(strides))
            or (not ref.node.is_stored and math.prod(ref.shape) < ref.node.size)
        ):
            ref = self.add(Node("map", ref.shape, ref.node.dtype, None, [ref])).whole()
            ref.node.strides = strides or ref.node.strides
        ref.node.is_stored = True
        return ref

    def reduce(self, function: np.ufunc, ref: Ref, axes: Sequence[int]) -> Ref:
        kept = [axis for axis in range(len(ref.shape)) if axis not in axes]
        ref, shape = ref.transposed([*kept, *axes]), tuple(ref.shape[axis] for axis in kept)
        if math.prod(ref.shape[len(kept) :]) > SHORT:
            return self.add(Node("reduce", shape, ref.node.dtype, function, [ref])).whole()
        terms = [ref.sliced([..., *place]) for place in np.ndindex(ref.shape[len(kept) :])]
        start = [self.number(0, ref.node.dtype)] * (function is np.add)  # so that -0 alone sums to 0, as in NumPy
        return functools.reduce(functools.partial(self.apply, function), start + terms)

    def raised(self, x: Ref, n: int) -> Ref:
        if n == 1:
            return x
        half = self.raised(x, n // 2)
        return (
            self.apply(np.multiply, self.apply(np.multiply, half, half), x)
            if n % 2
            else self.apply(np.multiply, half, half)
        )

    def joined(self, x: Ref, shape: Shape) -> Ref:
        """A reshape that joins axes. That is free only in memory that is laid out for it."""
        strides = strides_after_reshape(x.shape, x.strides(), shape) if x.node.kind != "number" else None
        x = self.stored(x, None if strides else dense_strides(x.shape, x.node.dtype.itemsize))
        alias = Node("memory", shape, x.node.dtype)
        alias.strides = strides_after_reshape(x.shape, x.strides(), shape) or alias.strides
        alias.owner, alias.offset = x.node.owner, x.node.address(x.index, len(x.shape))[0]
        return alias.whole()
