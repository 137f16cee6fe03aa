"""Arrays as formulas over indices.

A `Ref` reads a node at an index that is linear in its reader's own. So a slice, a transpose or a broadcast is
only another index, and no work at all.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autograd.graph import Array

Shape = tuple[int, ...]
Linear = tuple[int, ...]  # (c, a, b, ...) stands for c + a * i + b * j + ...
Index = tuple[Linear, ...]  # one for each axis


def identity(ndim: int, axes: Sequence[int] | None = None) -> Index:
    """The index [i, j, ...] of a reader with `ndim` axes, or just some of those."""
    return tuple(tuple(int(k == axis + 1) for k in range(ndim + 1)) for axis in (range(ndim) if axes is None else axes))


def substitute(form: Linear, index: Index, ndim: int) -> Linear:
    """`form`, with the parts of `index` in place of i, j and so on."""
    result = [form[0], *[0] * ndim]
    for factor, part in zip(form[1:], index, strict=True):
        for k, x in enumerate(part) if factor else ():
            result[k] += factor * x
    return tuple(result)


def dense_strides(shape: Shape, itemsize: int, order: Sequence[int] | None = None) -> Shape:
    strides = [0] * len(shape)
    for axis in reversed(order or range(len(shape))):
        strides[axis], itemsize = itemsize, itemsize * shape[axis]
    return tuple(strides)


def strides_after_reshape(old: Shape, strides: Shape, new: Shape) -> Shape | None:
    """None if the elements would have to be copied."""
    runs: list[list[int]] = []  # the length and the stride of each stretch of evenly spaced elements, innermost first
    for n, stride in zip(old[::-1], strides[::-1], strict=True):
        if runs and runs[-1][0] * runs[-1][1] == stride:
            runs[-1][0] *= n
        elif n > 1:
            runs.append([n, stride])
    found = []
    for n in new[::-1]:
        runs = runs[1:] if n > 1 and runs[0][0] == 1 else runs
        if runs[0][0] % n:
            return None
        found.append(runs[0][1])
        runs[0] = [runs[0][0] // n, runs[0][1] * n]
    return tuple(found[::-1])


class Node:
    """An array, or a write into one. `kind` says what `op` is, and what is done with `args`:

    number   the one number that fills it              memory   an array that is there already, or is yet to be written
    map      a ufunc, inlined                          reduce   a ufunc, over the axes of `space` that `shape` lacks
    loop     a ufunc, run by NumPy's own inner loop    write    a Ref to the part of a `memory` that gets `args[0]`
    python   an Instruction, left to NumPy             guard    the value that `args[0]` must have
    """

    def __init__(self, kind: str, shape: Shape, dtype: np.dtype, op: Array = None, args: Sequence[Ref] = ()) -> None:
        self.kind, self.shape, self.dtype, self.op, self.args = kind, shape, dtype, op, args
        self.space = args[0].shape if kind == "reduce" else shape  # what `args` are indexed by
        self.size = math.prod(shape)
        self.is_stored = kind not in ("map", "number")
        self.strides = dense_strides(shape, dtype.itemsize)
        self.owner, self.offset = self, 0  # whose memory it is. Another node's, for the same numbers in a new shape
        self.array: np.ndarray | None = None  # that memory, if it is the same on every call
        self.is_outside = False  # whether Python can reach that memory
        self.name = ""
        inlined = [arg.node for arg in args if not arg.node.is_stored]
        # The cost of an element. What is broadcast to it is worked out far less often.
        self.cost: int = (
            0 if self.is_stored else min(sum(x.cost for x in inlined if x.size * 2 > self.size) + len(args), 1000)
        )
        self.depth: int = 0 if self.is_stored else 1 + max([node.depth for node in inlined], default=0)

    def whole(self) -> Ref:
        return Ref(self, identity(len(self.shape)), self.shape)

    def address(self, index: Index, ndim: int) -> Linear:
        """In bytes from the start of the owner's memory."""
        return substitute((self.offset, *self.strides), index, ndim)


class Ref(NamedTuple):
    node: Node
    index: Index  # type: ignore[assignment]
    shape: Shape

    def at(self, index: Index, shape: Shape) -> Ref:
        """What a reader of this `shape` sees, if it reads this Ref at `index`."""
        return Ref(self.node, tuple(substitute(form, index, len(shape)) for form in self.index), shape)

    def broadcast(self, shape: Shape) -> Ref:
        if shape == self.shape:
            return self
        added, zero = len(shape) - len(self.shape), (0,) * (len(shape) + 1)
        axes = identity(len(shape))[added:]
        return self.at(tuple(zero if n == 1 else axis for n, axis in zip(self.shape, axes, strict=True)), shape)

    def transposed(self, axes: Sequence[int]) -> Ref:
        return self.at(
            identity(len(axes), [*map(list(axes).index, range(len(axes)))]), tuple(self.shape[i] for i in axes)
        )

    def sliced(self, parts: Sequence[Array]) -> Ref:
        """As `x[parts]`, for integers, slices, None and an ellipsis."""
        shape, index = np.empty(self.shape, [])[(*parts, ...) if ... not in parts else tuple(parts)].shape, []
        sizes, place = iter(self.shape), 1
        for part in spelled_out(parts, len(self.shape)):
            form = [0] * (len(shape) + 1)
            if type(part) is slice:
                form[0], _, form[place] = part.indices(next(sizes))
            elif part is not None:
                form[0] = part % next(sizes)
            index += [tuple(form)] * (part is not None)
            place += type(part) is not int
        return self.at(tuple(index), shape)

    def split(self, shape: Shape) -> Ref | None:
        """As `x.reshape(shape)`, if that only divides axes up. Joining them would need a division."""
        index, place = [], 0
        for size in self.shape:
            form = [0] * (len(shape) + 1)
            while size > 1:
                if size % shape[place]:
                    return None
                size //= shape[place]
                form[place + 1], place = size, place + 1
            index.append(tuple(form))
        return self.at(tuple(index), shape)

    def divided(self, shape: Shape) -> Ref:
        """The same, where it is known to be so."""
        ref = self.split(shape)
        assert ref
        return ref

    def strides(self) -> Shape:
        return self.node.address(self.index, len(self.shape))[1:]

    def lies_as(self, strides: Shape) -> bool:
        return all(a == b or n == 1 for a, b, n in zip(self.strides(), strides, self.shape, strict=True))


def spelled_out(parts: Sequence[Array], ndim: int) -> list[Array]:
    """An index with a part for each axis, in place of an ellipsis or of nothing."""
    parts = [*parts] if ... in parts else [*parts, ...]
    place, rest = parts.index(...), ndim - sum(part is not None for part in parts) + 1
    return [*parts[:place], *[slice(None)] * rest, *parts[place + 1 :]]
