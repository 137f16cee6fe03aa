"""The backward pass: visit nodes from newest to oldest, and apply each one's rules."""

from __future__ import annotations

from collections.abc import Callable, Container
from heapq import heappop, heappush
from typing import Any

import numpy as np

from autograd import errors
from autograd.graph import Array, Node, clock, mode
from autograd.sums import Patch, Sums, unbroadcast
from autograd.usage import Usage

Lift = Callable[[Any, Node | None], Any]


def unit_seed(y: Array) -> Array:
    """The gradient of a one-element `y` for itself. Arithmetic is quicker on a scalar than on a 0-d array."""
    return np.ones(y.shape, y.dtype) if y.ndim else y.dtype.type(1)


def sweep(
    seeds: dict[Node, Array],
    wanted: Container[Node] | None = None,
    between: Container[Node] | None = None,
    lift: Lift | None = None,
    usage: Usage | None = None,
    observe: Callable[[Node, int, Array, Array, Array], None] | None = None,
) -> tuple[dict[Node, Array], bool]:
    """Send `seeds` back through the graph, or through its nodes that are in `between`.

    Returns the gradients of the leaves and of the `wanted` nodes (by default, those whose Tensor is held),
    and whether tracking `usage` could have changed them. With `lift`, which makes a Tensor of a
    value and its node, the rules run on Tensors and so are recorded themselves. `observe` is told
    of each edge: the node, the argument's position, and the gradient coming in, as the rule gave
    it, and as it was sent on.
    """
    sums, found, selective, start = Sums(seeds), {}, False, next(clock)
    queue: list[tuple[int, Node]] = []
    for node in seeds:
        heappush(queue, (-node.time, node))
    if usage:
        usage.start(seeds, lift)
    while queue:
        # Whatever used a node is newer than it, so the newest waiting node has its whole gradient.
        node = heappop(queue)[1]
        g = sums.take(node) if sums.patches else sums.totals.pop(node)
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
        given: Any = g, out, *args
        together = op.rules[0](*given, **node.kwargs) if op.joint else None
        for i, parent in node.parents:
            if between is not None and parent not in between and parent.time < start:
                continue
            if together is not None:
                local = together[i]
            elif rule := op.rules[i]:
                local = rule(*given, **node.kwargs) if node.kwargs else rule(*given)
            else:
                continue
            if usage:
                local = usage.send(node, i, parent, local)
            sent, arg = local, args[i]
            is_whole = type(sent) is np.ndarray or not isinstance(sent, Patch)
            if is_whole and (sent.shape != arg.shape or sent.dtype is not arg.dtype):
                sent = unbroadcast(sent, arg, node)
            if op.overflows or (op.selects and (is_whole or parent.parents)):
                selective = True
            if observe:
                observe(node, i, g, local, sent)
            is_first = parent not in sums.totals
            if is_first and parent.op:  # a leaf has no rules, so it need not wait for a turn
                heappush(queue, (-parent.time, parent))
            if is_first and is_whole:
                sums.totals[parent] = sent
            else:
                sums.add(parent, sent)
        g = given = local = sent = together = None  # so that an array's last holder may write to it
    for leaf in [*sums.patches]:
        sums.totals[leaf] = sums.take(leaf)
    return found | sums.totals, selective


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
        if not (selective or used) or not any(np.count_nonzero(np.isnan(g)) for g in found.values()):
            return found
    return sweep(seeds, wanted, between, lift, Usage(used), observe)[0]
