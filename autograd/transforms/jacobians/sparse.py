"""The start of a Jacobian's backward pass, while most rows have nothing to do with most elements.

At the output each element matters to one row only, its own, so all the rows fit in one layer (see layers.py).
Elementwise ops, sums and slices keep that so. A stencil, or a sum over pairs, needs only a few more.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from autograd.engine.cache import values_of
from autograd.engine.inputs import as_tensor, as_tensors
from autograd.engine.snapshots import blank
from autograd.engine.sums import unbroadcast, whole
from autograd.graph import Array, Node
from autograd.ops.arguments import axes_of
from autograd.ops.indexing import add_at, assign, gather, is_basic, may_repeat, scatter
from autograd.ops.norms import p_norm
from autograd.ops.reductions import quick_sum
from autograd.ops.shapes import spread
from autograd.tensor import Tensor
from autograd.transforms.jacobians.layers import Inbox, filled, folded

Sent = Iterator[tuple[int, np.ndarray, Array]]  # an argument's position, and the owners and gradients for it

ROWS_A_LAYER = 4  # a layer costs about as much as so many rows that are written out
ROOM, COPIES = 1 << 19, 16  # all the layers together may hold so many elements, and so many of the largest array
REDUCING = {np.sum, np.mean, np.max, np.min, quick_sum.like, p_norm.like}
# Their rules give each element of an argument the gradient of one element of the output, or none.
REARRANGING = {np.transpose, np.roll, np.concatenate, np.stack, gather.like, assign.like, scatter.like, add_at.like}


class Sparse:
    """Sends all of y's rows back through some nodes. What a node could not pass on is `left` there."""

    def __init__(self, y: Tensor, seed: complex, nodes: set[Node], largest: int, is_traced: bool) -> None:
        assert y.node
        self.rows, self.nodes, self.is_traced = y.size, nodes, is_traced
        self.diagonal = np.arange(y.size).reshape(1, *y.shape)  # the owners at the start
        self.left: dict[Node, Inbox] = defaultdict(Inbox)
        self.held = self.left[y.node].add(self.diagonal, np.full(self.diagonal.shape, seed, y.dtype))
        self.room = ROOM + COPIES * largest

    def positions(self, node: Node) -> list[int]:
        """The arguments that are sent a gradient, and that lead to an input."""
        op, nodes = node.op, self.nodes
        return [i for i, parent in node.parents.items() if parent in nodes and (op.joint or op.rules[i])]

    def step(self, node: Node) -> None:
        """Send on whatever a node was sent. Take the nodes newest first, as a sweep does."""
        inbox = self.left[node]
        if not ((wanted := self.positions(node)) and (send := self._way_through(node, inbox.depth))):
            return
        del self.left[node]
        self.held -= inbox.depth * node.out.size
        out, args = as_tensors(node, tied=False) if self.is_traced else values_of(node)
        # Kept apart, they can merge with their like further on. But each then costs a call of the rules.
        for owners, g in inbox.apart() if send is _through_rules and len(inbox.owners) <= 3 else [inbox.stacked()]:
            for i, whose, part in send(node, owners, as_tensor(g) if self.is_traced else g, out, args, wanted):
                if part.shape[1:] != args[i].shape or part.dtype is not args[i].dtype:
                    whose, part = folded(whose, part, args[i].shape)
                    part = unbroadcast(part, blank(part.shape, args[i].dtype), node.op)
                self.held += self.left[node.parents[i]].add(whose, part)

    def _way_through(self, node: Node, depth: int) -> Callable[..., Sent] | None:
        """How to take so many layers through a node. None if its op mixes rows, or they had better be written out."""
        op, out, args, spare = node.op, node.out, node.args, self.room - self.held
        if not op.is_plain or spare < 0 or (depth > 1 and (self.is_traced or depth * ROWS_A_LAYER > self.rows)):
            return None
        if op.elementwise or op is spread:
            return _through_rules
        if op.like is np.reshape:
            return _reshaped
        if op.like in REDUCING:
            return _through_reduction if depth * args[0].size <= spare else None
        if self.is_traced:  # the rest need index arrays, with which compiled code is slow
            return None
        if op.like in (np.matmul, np.dot) and {args[0].ndim, args[1].ndim} <= {1, 2}:
            stays_sparse = depth * max(out.shape, default=1) * ROWS_A_LAYER <= self.rows
            return _through_product if stays_sparse and depth * out.size * len(args[1]) <= min(spare, ROOM) else None
        if op.like not in REARRANGING or (op.like is gather.like and may_repeat(args[1:])):
            return None
        if op.selects:  # a loop that reads or writes one element at a time must not pay for the whole array each time
            is_large_part = np.size(out if op.like is gather.like else args[1]) >= args[0].size / 8
            if not (is_large_part and depth * args[0].size <= spare):
                return None
        if op.like is gather.like and is_basic(args[1:]):
            return _padded
        return _rearranged if out.size > len(args) else None  # with a stack of single numbers there is nothing to gain


def _through_rules(node: Node, owners: np.ndarray, g: Array, out: Array, args: Array, wanted: list[int]) -> Sent:
    for i, part in node.op.pull(g, out, args, node.kwargs, wanted):
        yield i, owners, part


def _reshaped(node: Node, owners: np.ndarray, g: Array, out: Array, args: Array, wanted: list[int]) -> Sent:
    shape = len(g), *args[0].shape
    yield 0, filled(owners, g.shape).reshape(shape), g.reshape(shape)


def _through_reduction(node: Node, owners: np.ndarray, g: Array, out: Array, args: Array, wanted: list[int]) -> Sent:
    """Each element goes into one output, and so takes on that one's owners."""
    ones = np.ones(out.shape, out.dtype)
    ((_, slopes),) = node.op.pull(as_tensor(ones) if isinstance(g, Tensor) else ones, out, args, node.kwargs, wanted)
    if out.ndim < args[0].ndim:
        reduced = axes_of(args[0], node.kwargs["axis"])
        index = slice(None), *[None if axis in reduced else slice(None) for axis in range(args[0].ndim)]
        owners, g = owners[index], g[index]
    yield 0, owners, g * slopes


def _through_product(node: Node, owners: np.ndarray, g: Array, out: Array, args: Array, wanted: list[int]) -> Sent:
    """`a @ b` is the sum over k of a[i, k, None] * b[None, k, j], so go back through that. A vector lacks i or j."""
    (a, b), every = args, slice(None)
    factors = np.atleast_2d(a)[..., None], b[None] if b.ndim == 2 else b[None, :, None]
    index = every, every if a.ndim == 2 else None, None, every if b.ndim == 2 else None  # the layers, i, k and j
    for position in wanted:
        whose, part = folded(owners[index], g[index] * factors[1 - position], factors[position].shape)
        lacking = (1, 3) if args[position].ndim == 1 else (3, 1)[position]  # i and j, or else a's j or b's i
        yield position, whose.squeeze(lacking), part.squeeze(lacking)


def _padded(node: Node, owners: np.ndarray, g: Array, out: Array, args: Array, wanted: list[int]) -> Sent:
    """A slice is the commonest rearrangement by far, and so worth a short cut."""
    shape, index = (len(g), *args[0].shape), (slice(None), *args[1:])
    whose, part = np.zeros(shape, np.intp), np.zeros(shape, g.dtype)
    whose[index], part[index] = owners, g
    yield 0, whose, part


def _rearranged(node: Node, owners: np.ndarray, g: Array, out: Array, args: Array, wanted: list[int]) -> Sent:
    """Hand the rules each element's index in place of its gradient, and they tell where each gradient comes from."""
    indices = np.arange(-out.size, 0).reshape(out.shape)  # counted from the end, so that 0 can only mean "nowhere"
    owners, g = filled(owners, g.shape).reshape(len(g), out.size), g.reshape(len(g), out.size)
    for i, part in node.op.pull(indices, out, args, node.kwargs, wanted):
        sources = whole(part)
        moved = g.take(sources, 1)
        yield i, owners.take(sources, 1), np.where(sources, moved, 0) if node.op.selects else moved
