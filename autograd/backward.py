"""The backward pass: visit nodes from newest to oldest, and apply each one's rules."""

from __future__ import annotations

from collections.abc import Callable, Container
from heapq import heappop, heappush
from sys import getrefcount
from typing import Any

import numpy as np

from autograd import errors
from autograd.graph import Array, Node, clock, mode

Lift = Callable[[Any, Node | None], Any]


class Patch:
    """A gradient for part of an array. Patches are merged at once, so n rows cost O(n)."""

    __slots__ = ()

    @staticmethod
    def merge(patches: list[Any]) -> Array:
        raise NotImplementedError


class Sums(dict[Node, Array]):
    """What each node has been sent so far. A node that is used twice gets the sum."""

    def __init__(self) -> None:
        self.patches: dict[Node, list[Patch]] = {}

    def add(self, node: Node, part: Array) -> None:
        if isinstance(part, Patch):
            self.patches.setdefault(node, []).append(part)
            self.setdefault(node, None)
        elif self.get(node) is None:
            self[node] = part
        elif type(part) is np.ndarray and is_sole_owner(self, node):
            self[node] += part
        else:
            self[node] = self[node] + part

    def take(self, node: Node) -> Array:
        total = self.pop(node, None)
        if node not in self.patches:
            return total
        patches = self.patches.pop(node)
        merged = patches[0].merge(patches)
        return merged if total is None else merged + total


def is_sole_owner(holder: dict[Node, Array], key: Node) -> bool:
    """Whether `holder[key]` is an array whose memory nothing else can reach."""
    return type(holder[key]) is np.ndarray and holder[key].base is None and getrefcount(holder[key]) == 2


def fit(gradient: Array, arg: Array, node: Node) -> Array:
    """Give a rule's result its argument's shape and dtype: what was broadcast is summed."""
    shape = arg.shape
    if gradient.shape != shape:
        added = gradient.ndim - len(shape)
        if added < 0 or any(n not in (1, m) for n, m in zip(shape, gradient.shape[added:], strict=True)):
            raise errors.wrong_rule_shape(node, gradient.shape, shape)
        if added:
            gradient = np.add.reduce(gradient, tuple(range(added)))
        if gradient.shape != shape:
            stretched = tuple([axis for axis, n in enumerate(shape) if n != gradient.shape[axis]])
            gradient = np.add.reduce(gradient, stretched, keepdims=True)
    return gradient if gradient.dtype == arg.dtype else gradient.astype(arg.dtype)


def sweep(
    seeds: dict[Node, Array],
    wanted: Container[Node] | None = None,
    between: Container[Node] | None = None,
    lift: Lift | None = None,
    usage: Usage | None = None,
    observe: Callable[[Node, int, Array, Array, Array], None] | None = None,
) -> tuple[dict[Node, Array], bool]:
    """Send `seeds` back through the graph, or through its nodes that are in `between`.

    Returns the gradients of the `wanted` nodes (by default, of those whose Tensor is still held),
    and whether tracking `usage` could have changed them. With `lift`, which makes a Tensor of a
    value and its node, the rules run on Tensors and so are recorded themselves. `observe` is told
    of each edge: the node, the argument's position, and the gradient coming in, as the rule gave
    it, and as it was sent on.
    """
    sums, found, selective = Sums(), {}, False
    sums.update(seeds)
    queue, start = sorted([(-node.time, node) for node in seeds]), next(clock)
    if usage:
        usage.wholly_used.update(seeds.keys() - usage.sums.keys())
    while queue:
        # Whatever used a node is newer than it, so the newest waiting node has its whole gradient.
        node = heappop(queue)[1]
        g = sums.take(node) if sums.patches else sums.pop(node)
        if node.holder() is not None if wanted is None else node in wanted:
            found[node] = g
        op, args, out = node.op, node.args, node.out
        if op is None:
            continue
        if args is None:
            raise errors.released(node)
        if op.unfold:  # a checkpoint: its graph is built again, and being the newest comes next
            inner = op.unfold(node)
            heappush(queue, (-inner.time, inner))
            sums.add(inner, g)
            if usage:
                usage.hand_over(node, inner)
            continue
        if lift:
            parents = dict(node.parents)
            g, out, args = lift(g, None), lift(out, node), [lift(arg, parents.get(i)) for i, arg in enumerate(args)]
        if usage:
            usage.enter(node, g, out, args)
        together = op.rules[0](g, out, *args, **node.kwargs) if op.joint else None
        for i, parent in node.parents:
            if between is not None and parent not in between and parent.time < start:
                continue
            if together is not None:
                local = together[i]
            elif rule := op.rules[i]:
                local = rule(g, out, *args, **node.kwargs)
            else:
                continue
            if usage:
                local = usage.send(node, i, parent, local)
            elif op.overflows or (op.selects and (op.elementwise or parent.parents)):
                selective = True
            sent, arg = local, args[i]
            if not isinstance(sent, Patch) and (sent.shape != arg.shape or sent.dtype is not arg.dtype):
                sent = fit(sent, arg, node)
            if observe:
                observe(node, i, g, local, sent)
            if parent not in sums:
                heappush(queue, (-parent.time, parent))
            sums.add(parent, sent)
        g = local = sent = together = None  # so that an array's last holder may write to it
    return found, selective


class Usage:
    """Tracks which elements of each node reach the result, so that the rest send back exactly 0.

    Usage travels like a second gradient: nonzero means used. None stands for "every element".
    """

    def __init__(self, used: dict[Node, Array] | None = None) -> None:
        self.sums = Sums()
        self.sums.update(used or {})
        self.wholly_used: set[Node] = set()

    def hand_over(self, node: Node, to: Node) -> None:
        used = self.sums.take(node)
        if used is not None and node not in self.wholly_used:
            self.sums.add(to, used)

    def enter(self, node: Node, g: Array, out: Array, args: list[Any]) -> None:
        op: Any = node.op
        used = self.sums.take(node)
        if node in self.wholly_used:
            used = None
        if op.overflows:  # the true value is finite, so zero times it is zero
            alive = (g != 0) | ~np.isinf(out)
            used = (alive if used is None else alive & (used != 0)).astype(out.dtype)
        elif op.selects and used is None:
            used = np.ones(out.shape, out.dtype)
        self.used, self.values = used, (out, *args)
        self.together: Any = None
        if op.joint and op.moves and used is not None:
            self.together = op.rules[0](used, *self.values, **node.kwargs)

    def send(self, node: Node, i: int, parent: Node, gradient: Array) -> Array:
        op: Any = node.op
        used = self.used
        if used is None or not (op.elementwise or op.moves):
            self.wholly_used.add(parent)
            return gradient
        if op.moves:  # a rule that only moves elements about moves their usage the same way
            used = self.together[i] if op.joint else op.rules[i](used, *self.values, **node.kwargs)
        if op.elementwise:
            mask = used != 0
            gradient, used = np.where(mask, gradient, 0), mask.astype(used.dtype)
        if parent.parents:
            self.sums.add(parent, used if isinstance(used, Patch) else fit(used, node.args[i], node))
        return gradient


@np.errstate(all="ignore")
def gradients(
    seeds: dict[Node, Array],
    wanted: Container[Node] | None = None,
    between: Container[Node] | None = None,
    lift: Lift | None = None,
    used: dict[Node, Array] | None = None,
    exact: bool = False,
) -> dict[Node, Array]:
    """Sweep, and track usage only if it matters: an unused element can do no harm but a NaN.

    `exact` tracks it from the start, for gradients that will be differentiated again.
    """
    if mode.watcher:
        mode.watcher.backward(seeds, between, used)
    observe = mode.tracer and mode.tracer.observe
    if not exact:
        found, selective = sweep(seeds, wanted, between, lift, None, observe)
        if not (selective or used) or not any(np.isnan(g).any() for g in found.values()):
            return found
    return sweep(seeds, wanted, between, lift, Usage(used), observe)[0]
