"""A graph keeps its large arrays only as a cache: whatever was computed once can be computed again.

A node's `out` and `args` keep blanks in their place. Its `Cache` holds those that the rules will read,
until the backward pass has been by. If anyone asks after that, the recorded ops are replayed.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from types import FunctionType
from typing import TYPE_CHECKING

import numpy as np

from autograd.engine import factors
from autograd.engine.bytecode import ignored_parameters
from autograd.engine.ownership import is_sole_owner
from autograd.engine.snapshots import blank
from autograd.engine.traits import SMALL
from autograd.graph import Array, Node

if TYPE_CHECKING:
    from autograd.tensor import Primitive

OUT = -1  # the position of an op's output, beside those of its arguments
Values = tuple[Array, Sequence[Array]]  # out and args

# The function that an op computes -> a version that writes over its first argument. `autograd.ops` fills it.
IN_PLACE: dict[object, Callable[..., Array]] = {}


class Cache:
    __slots__ = ("dropped", "is_needed", "values")

    def __init__(self, dropped: Sequence[int], is_needed: bool, values: Values | None) -> None:
        self.dropped = dropped  # the positions at which the node has blanks
        self.is_needed = is_needed  # whether a rule reads any of those
        self.values = values

    def recall(self, node: Node, keep: bool) -> Values:
        """`out` and `args`, with real numbers wherever the rules read them."""
        values = self.values or (self._refill(node) if self.is_needed else (node.out, node.args))
        if not keep:
            self.clear()
            for i, parent in node.parents.items():
                if parent.cache and not node.op.joint and not node.op.rules[i]:  # the sweep won't go there
                    parent.cache.clear()
        return values

    def pull(self, node: Node, g: Array, positions: Iterable[int], keep: bool) -> Iterable[tuple[int, Array]]:
        op, (out, args) = node.op, self.recall(node, keep)
        is_elementwise = op.elementwise and op.is_plain and type(g) is np.ndarray
        if is_elementwise and (0 in g.strides or (self.is_needed and g.nbytes >= factors.WORTHWHILE)):
            return factors.pull(node, g, out, args, positions, reads_large=self.is_needed)
        return op.pull(g, out, args, node.kwargs, positions)

    def stored(self, node: Node) -> Sequence[Array]:
        """The arguments, with blanks at the positions that were dropped."""
        return node.args

    def clear(self) -> None:
        self.values = None

    def result(self, node: Node) -> Array:
        """`out`, even if no rule reads it."""
        if OUT not in self.dropped:
            return node.out
        return self._refill(node)[0] if (out := _known_result(node)) is None else out

    def _refill(self, node: Node) -> Values:
        """The sweep will soon ask for what is computed on the way too, so that is cached as well."""
        # A loop that fills rows has a whole array for each. Cache only those about 1, 2, 4, 8... steps back.
        distances = set()
        for each, (out, args) in replay([node]):
            distance = (node.time - each.time).bit_length() if each.op.like in IN_PLACE else None
            if each.cache and distance not in distances:
                each.cache.values = out, _those_read(each, args)
                distances |= {distance} - {None}
            if each is node:
                return out, args
            del out, args  # or the next write could not be made in place
        raise AssertionError("replay skipped the node that it was asked for")


def values_of(node: Node) -> Values:
    """`out` and `args` as the rules read them, leaving the cache as it is."""
    return node.cache.recall(node, keep=True) if node.cache else (node.out, node.args)


def trim(node: Node, operands: Sequence[Array] | None, small: int | None = None, since: int = 0) -> None:
    """Move a new node's large arrays to a cache, if they can be computed again from nodes newer than `since`."""
    op, out, args, dropped = node.op, node.out, node.args, []
    most = op.small if small is None else small
    for i, parent in node.parents.items():
        can_replay = args[i].size > most and parent.parents and parent.time > since
        if can_replay and (operands is None or is_as_made(operands[i])):
            dropped.append(i)
    # Indexing drops even small results, since a view keeps its whole source alive. If that stays, there is no need.
    if small is None and op.like is operator.getitem and not dropped:
        most = SMALL
    if op.pure and out.size > most:
        dropped.append(OUT)
    if not dropped:
        return
    ignored = unread(op, node.parents)
    wanted, blanked = [*args, out], [*args, out]
    for i in dropped:
        blanked[i] = blank_like(wanted[i])
        if i in ignored:
            wanted[i] = blanked[i]
    node.out, node.args = blanked.pop(), blanked
    is_needed = not ignored.issuperset(dropped)
    node.cache = Cache(dropped, is_needed, (wanted.pop(), wanted) if is_needed else None)


def is_as_made(tensor: Array) -> bool:
    """Whether a Tensor still holds the very numbers that its node computed, so that a replay would give them."""
    storage = tensor._storage
    return tensor.node.tensor() is tensor and not storage.is_lent and storage.written <= tensor.node.time


def blank_like(value: Array) -> Array:
    return type(value)(map(blank_like, value)) if isinstance(value, tuple) else blank(value.shape, value.dtype)


def _those_read(node: Node, args: Sequence[Array]) -> list[Array]:
    ignored = unread(node.op, node.parents)
    return [node.args[i] if i in ignored else arg for i, arg in enumerate(args)]


def replay(nodes: Iterable[Node]) -> Iterator[tuple[Node, Values]]:
    """Each node with all its real values, oldest first, along with whatever had to be computed again for them."""
    needed = set(nodes)
    results: dict[Node, Array] = {}
    uses: Counter[Node] = Counter()
    stack = list(needed)
    while stack:
        for parent in _sources(stack.pop()).values():
            uses[parent] += 1
            if parent in needed or parent in results:
                continue
            if (out := _known_result(parent)) is not None:
                results[parent] = out
            else:
                needed.add(parent)
                stack.append(parent)
    for node in sorted(needed, key=lambda node: node.time):
        args = [*(node.cache.stored(node) if node.cache else node.args)]
        for i, parent in _sources(node).items():
            uses[parent] -= 1
            args[i] = results[parent] if uses[parent] else results.pop(parent)
        out = _known_result(node)
        if out is None and node.op.like in IN_PLACE and is_sole_owner(args, 0):
            out, args[0] = IN_PLACE[node.op.like](*args, **node.kwargs), node.args[0]
        elif out is None:
            out = node.op.forward(*args, **node.kwargs)
        if uses[node]:
            results[node] = out
        yield node, (out, args)


def _sources(node: Node) -> dict[int, Node]:
    """The parents whose results the node no longer has."""
    return {i: node.parents[i] for i in node.cache.dropped if i != OUT} if node.cache else {}


def _known_result(node: Node) -> Array:
    if node.cache and node.out is None:
        values_of(node)  # its graph was released, and this says so
    if not node.cache:
        return node.out
    if OUT not in node.cache.dropped:
        return node.cache.result(node)
    values = node.cache.values
    return values[0] if values and values[0] is not node.out else None


def unread(op: Primitive, positions: Collection[int]) -> frozenset[int]:
    """The positions whose numbers the rules for these arguments never look at."""
    rules, known = op.known_unread
    if rules is not op.rules:
        rules, known = op.known_unread = op.rules, {}
    # With no positions no rule runs, so any answer will do.
    if (key := (0,) if op.joint or not positions else tuple(positions)) not in known:
        known[key] = frozenset.intersection(*[_unread_by(op.rules[i], op) for i in key])
    return known[key]


def _unread_by(rule: Callable[..., Array] | None, op: Primitive) -> frozenset[int]:
    if type(rule) is FunctionType:
        found = {number - 2 for number in ignored_parameters(rule.__code__)}  # a rule's first two are g and out
    else:
        found = set() if rule else set(range(OUT, len(op.rules)))
    return frozenset(found - {OUT} if op.overflows else found)  # masks read an output that may overflow
