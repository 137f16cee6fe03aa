"""The start of a Jacobian's backward pass, while most rows have nothing to do with most elements.

At the output, each element matters to one row only, its own. So all the rows fit in one array of the output's shape,
beside a second that says which row owns each element. Elementwise ops, sums and slices keep that so. Where two rows
meet at one element, as in a stencil, they lie in different layers, along a new first axis of both arrays.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from autograd.engine.cache import values_of
from autograd.engine.inputs import as_tensor, as_tensors
from autograd.engine.observers import is_ordinary
from autograd.engine.snapshots import blank
from autograd.engine.sums import dtype_for_sum, unbroadcast, whole, wide_sum
from autograd.graph import Array, Node
from autograd.ops.arguments import Shape, axes_of
from autograd.ops.indexing import add_at, assign, gather, may_repeat, scatter
from autograd.ops.reductions import quick_sum
from autograd.ops.shapes import spread
from autograd.tensor import Tensor

Layers = tuple[np.ndarray, Array]  # owners and gradients. The owners have size 1 along axes that they don't vary along
Sent = Iterator[tuple[int, np.ndarray, Array]]  # an argument's position, and layers for it

ROWS_A_LAYER = 4  # a layer costs about as much as so many rows that are written out
ROOM = 1 << 20  # elements that a gradient may have, however small the graph's own arrays are
# Their rules give each element of an argument the gradient of one element of the output, or none.
REARRANGING = {np.transpose, np.roll, np.concatenate, np.stack, gather.like, assign.like, scatter.like, add_at.like}


class Sparse:
    """Sends all of y's rows back through some nodes. What a node could not pass on is `left` there."""

    def __init__(self, y: Tensor, seed: complex, nodes: set[Node]) -> None:
        assert y.node
        self.rows, self.nodes, self.is_traced = y.size, nodes, not is_ordinary()
        self.diagonal = np.arange(y.size).reshape(1, *y.shape)  # the owners at the start
        self.left: dict[Node, list[Layers]] = {y.node: [(self.diagonal, np.full((1, *y.shape), seed, y.dtype))]}
        self.held, self.largest = 0, 0  # elements: in all that is left, and in the largest of the nodes so far

    def positions(self, node: Node) -> list[int]:
        """The arguments that are sent a gradient, and that lead to an input."""
        op, nodes = node.op, self.nodes
        return [i for i, parent in node.parents.items() if parent in nodes and (op.joint or op.rules[i])]

    def step(self, node: Node) -> None:
        """Send on whatever a node was sent. Take the nodes newest first, as a sweep does."""
        terms = self.left[node]
        depth = len(terms[0][0]) if len(terms) == 1 else sum([len(owners) for owners, _ in terms])
        if not ((wanted := self.positions(node)) and (send := self._way_through(node, depth))):
            self.held += depth * node.out.size
            return
        del self.left[node]
        out, args = as_tensors(node, tied=False) if self.is_traced else values_of(node)
        for owners, g in [_stacked(terms)] if len(terms) > (3 if send is _through_rules else 1) else terms:
            for i, whose, part in send(node, owners, as_tensor(g) if self.is_traced else g, out, args, wanted):
                if part.shape[1:] != args[i].shape or part.dtype is not args[i].dtype:
                    whose, part = _folded(whose, part, args[i].shape)
                    part = unbroadcast(part, blank(part.shape, args[i].dtype), node.op)
                _add(self.left.setdefault(node.parents[i], []), whose, part)

    def _way_through(self, node: Node, depth: int) -> Callable[..., Sent] | None:
        """How to take so many layers through a node. None if its op mixes rows, or they had better be written out."""
        op, args = node.op, node.args
        if not op.is_plain or (depth > 1 and (self.is_traced or depth * ROWS_A_LAYER > self.rows)):
            return None
        self.largest = max(self.largest, node.out.size)
        if self.held > ROOM + 64 * self.largest or not _fits(depth, node.out.size):
            return None
        if op.elementwise or op is spread:
            return _through_rules
        if op.like is np.reshape:
            return _reshaped
        if op.along == "axis" and len(args) == 1 and ("keepdims" in node.kwargs or op is quick_sum):
            return _through_reduction if _fits(depth, args[0].size) else None
        if self.is_traced:  # layers need index arrays, with which compiled code is slow
            return None
        if op.like in (np.matmul, np.dot) and {args[0].ndim, args[1].ndim} <= {1, 2}:
            is_small = depth * max(node.out.shape, default=1) * ROWS_A_LAYER <= self.rows
            return _through_product if is_small and depth * node.out.size * len(args[1]) <= ROOM else None
        if not (op.moves and op.like in REARRANGING) or (op.like is gather.like and may_repeat(args[1:])):
            return None
        # A loop that reads or writes one element at a time must not pay for the whole array each time.
        is_worth_it = not op.selects or 8 * np.size(node.out if op.like is gather.like else args[1]) >= args[0].size
        return _rearranged if is_worth_it else None

    def written_out(self, terms: list[Layers], rows: range, total: Array = None) -> Array:
        """The gradients of some rows, along a first axis, plus `total`. That may be written over."""
        owners, g = _stacked(terms) if len(terms) > 1 else terms[0]
        shape, dtype = (len(rows), *g.shape[1:]), g.dtype
        if self.is_traced:
            is_own = owners[:, None] == np.array(rows).reshape(-1, *[1] * (g.ndim - 1))
            part = np.where(is_own, g[:, None], 0)
            part = part.reshape(shape) if len(g) == 1 else wide_sum(part, 0).astype(dtype, copy=False)
            return part if total is None else total + part
        wide, size = dtype_for_sum(dtype, len(g)) or dtype, math.prod(shape[1:])
        total = np.zeros(shape, wide) if total is None else np.ascontiguousarray(total, wide)
        places, g = (owners * size + np.arange(size).reshape(shape[1:])).ravel(), g.astype(wide, copy=False).ravel()
        if len(rows) < self.rows:
            places -= rows.start * size
            is_inside = (places >= 0) & (places < total.size)
            places, g = places[is_inside], g[is_inside]
        np.add.at(total.reshape(-1), places, g)
        return total.astype(dtype, copy=False)


def _fits(depth: int, size: int) -> bool:
    return depth <= 12 or depth * size <= ROOM


def _through_rules(node: Node, owners: np.ndarray, g: Array, out: Array, args: Array, wanted: list[int]) -> Sent:
    for i, part in node.op.pull(g, out, args, node.kwargs, wanted):
        yield i, owners, part


def _reshaped(node: Node, owners: np.ndarray, g: Array, out: Array, args: Array, wanted: list[int]) -> Sent:
    shape = len(g), *args[0].shape
    yield 0, _filled(owners, g.shape).reshape(shape), g.reshape(shape)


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
    """`a @ b` is the sum over k of a[i, k, None] * b[None, k, j]. A vector has an i or a j of size 1."""
    a, b = args
    index = slice(None), slice(None) if a.ndim == 2 else None, None, slice(None) if b.ndim == 2 else None
    factors = np.atleast_2d(a)[..., None], b[None] if b.ndim == 2 else b[None, :, None]
    for i in wanted:
        whose, part = _folded(owners[index], g[index] * factors[1 - i], factors[i].shape)
        added = (1, 3) if args[i].ndim == 1 else 1 if i else 3
        yield i, whose.squeeze(added), part.squeeze(added)


def _rearranged(node: Node, owners: np.ndarray, g: Array, out: Array, args: Array, wanted: list[int]) -> Sent:
    """Given the numbers of the output's elements, the rules tell where each gradient comes from. 0 is from nowhere."""
    numbers = np.arange(-out.size, 0).reshape(out.shape)  # counted from the end
    owners, g = _filled(owners, g.shape).reshape(len(g), out.size), g.reshape(len(g), out.size)
    for i, part in node.op.pull(numbers, out, args, node.kwargs, wanted):
        sources = whole(part)
        moved = g.take(sources, 1)
        yield i, owners.take(sources, 1), np.where(sources, moved, 0) if node.op.selects else moved


def _folded(owners: np.ndarray, g: Array, shape: Shape) -> Layers:
    """Undo a broadcast from `shape`. One row's elements are added up, but different rows need different layers."""
    added = g.ndim - len(shape)
    stretched = [axis for axis in range(1, g.ndim) if axis < added or g.shape[axis] != shape[axis - added]]
    if summed := tuple([axis for axis in stretched if owners.shape[axis] == 1]):
        g = wide_sum(g, summed, keepdims=True)
    order = 0, *stretched, *[axis for axis in range(1, g.ndim) if axis not in stretched]
    depth = math.prod([g.shape[axis] for axis in (0, *stretched)])
    sizes = [1 if axis in stretched else owners.shape[axis] for axis in range(added, g.ndim)]
    return owners.transpose(order).reshape(depth, *sizes), g.transpose(order).reshape(depth, *shape)


def _add(terms: list[Layers], owners: np.ndarray, g: Array) -> None:
    for k, (theirs, total) in enumerate(terms[:4]):
        if theirs is owners:
            terms[k] = owners, total + g
            return
    terms.append((owners, g))


def _stacked(terms: list[Layers]) -> Layers:
    return np.concatenate([_filled(owners, g.shape) for owners, g in terms]), np.concatenate([g for _, g in terms])


def _filled(owners: np.ndarray, shape: Shape) -> np.ndarray:
    return owners if owners.shape == shape else spread(owners, shape=shape)
