"""Arrays that are put together from pieces, as by concatenating, assigning or the gradients of slices."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from autograd.graph import Array
from autograd.jit.native.building import Builder, Unsupported
from autograd.jit.native.nodes import Node, Ref, Shape, dense_strides, spelled_out
from autograd.ops.indexing import is_basic
from autograd.program.program import Var

Box = tuple[range, ...]
Piece = tuple[Ref, Sequence[Array]]  # values, and the index that they go to


class PieceBuilder(Builder):
    def blank(self, like: Var) -> Ref:
        node = self.add(Node("memory", like.shape, like.dtype))
        node.strides = dense_strides(like.shape, like.dtype.itemsize, like.axis_order[0])
        return node.whole()

    def write(self, target: Ref, values: Ref) -> None:
        if 0 not in target.shape:
            self.add(
                Node(
                    "write", target.shape, target.node.dtype, target, [_trimmed(values, target).broadcast(target.shape)]
                )
            )

    def filled(self, out: Var, pieces: Iterator[Piece] | Sequence[Piece]) -> Ref:
        total = self.blank(out)
        for values, index in pieces:
            self.write(total.sliced(index), values)
        return total

    def overlaid(self, out: Var, base: Ref, pieces: Sequence[Piece], adding: bool) -> Ref:
        """`base`, with each piece added to it or put in its place."""
        if not all(is_basic(index) for _, index in pieces):
            raise Unsupported
        boxes = [_box(index, out.shape) for _, index in pieces]
        inside = functools.reduce(_overlap, boxes) if all(boxes) and len(boxes) <= 16 else ()
        if (
            not inside
            or math.prod(map(len, inside)) * 2 < out.value.size
            or any(len(x.shape) > len(out.shape) for x, _ in pieces)
        ):
            if base.node.is_stored:  # these may read the base, whose memory the result may take over
                pieces = [(self.add(Node("map", x.shape, out.dtype, None, [x])).whole(), index) for x, index in pieces]
                for x, _ in pieces:
                    x.node.is_stored = True
            total = self.blank(out)
            self.write(total, base)
            for values, index in pieces:
                target = total.sliced(index)
                values = _trimmed(values, target)
                self.write(target, self.apply(np.add, target, values) if adding and 0 not in target.shape else values)
            return total

        # Most elements get a term from every piece, as in a stencil. Each gathers its terms, and is written once.
        def part(values: Ref, box: Box, of: Box) -> Ref:
            offsets = [slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, of, strict=True)]
            return values.broadcast(tuple(map(len, of))).sliced(offsets)

        total, everything = self.blank(out), tuple(map(range, out.shape))
        for border in _around(inside, everything):
            self.write(part(total, border, everything), part(base, border, everything))
            for (values, _), box in zip(pieces, boxes, strict=True):
                if adding and all(shared := _overlap(border, box)):
                    target = part(total, shared, everything)
                    self.write(target, self.apply(np.add, target, part(values, shared, box)))
        terms = [part(base, inside, everything)] * adding + [
            part(x, inside, box) for (x, _), box in zip(pieces, boxes, strict=True)
        ]
        self.write(part(total, inside, everything), functools.reduce(functools.partial(self.apply, np.add), terms))
        return total


def _trimmed(values: Ref, target: Ref) -> Ref:
    """NumPy lets the values that are written have extra leading axes of size 1."""
    return values.sliced([0] * max(len(values.shape) - len(target.shape), 0))


def _box(index: Sequence[Array], shape: Shape) -> Box:
    """The elements that an index picks, if it is plain slices."""
    parts = spelled_out(index, len(shape))
    if not all(type(part) is slice and part.step in (None, 1) for part in parts):
        return ()
    return tuple(range(n)[part] for n, part in zip(shape, parts, strict=True))


def _overlap(a: Box, b: Box) -> Box:
    return tuple(range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True))


def _around(inside: Box, everything: Box) -> Iterator[Box]:
    for axis, (ours, whole) in enumerate(zip(inside, everything, strict=True)):
        for side in filter(None, (range(ours.start), range(ours.stop, whole.stop))):
            yield *inside[:axis], side, *everything[axis + 1 :]
