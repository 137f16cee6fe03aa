"""The backward pass: visit the nodes from newest to oldest, and apply the chain rule at each."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from heapq import heappop, heappush

import numpy as np

from autograd.engine import masks
from autograd.engine.sums import add_into, unbroadcast, whole
from autograd.graph import Array, Node

Gradients = dict[Node, Array]
Parts = Iterable[tuple[int, Array]]  # what a node sends back: (an argument's position, a gradient for it)
Step = Callable[[Node, Array, Iterable[int]], Parts]  # (a node, its gradient, the positions to send to)
Wanted = Callable[[Node], object]  # true of the nodes whose gradients the caller needs


def on_arrays(node: Node, g: Array, positions: Iterable[int], retain: bool = False) -> Parts:
    """The ordinary step: run the op's rules on the arrays that it saw.

    Large ones are then freed, unless retained. Another pass would have to compute them again.
    """
    if node.cache:
        return node.cache.pull(node, g, positions, retain)
    return node.op.pull(g, node.out, node.args, node.kwargs, positions)


on_retained_arrays = partial(on_arrays, retain=True)  # for a graph that will be swept again


def sweep(seeds: Gradients, step: Step = on_arrays) -> Iterator[tuple[Node, Array]]:
    """Yield each node with its gradient, given the gradients to start from, such as {loss.node: 1}.

    Whatever used a node is newer than it. So by the time a node is the newest one waiting,
    all that used it have had their turn, and its gradient is complete.
    """
    totals = dict(seeds)  # what each node has been sent so far
    waiting = sorted(map(newest_first, seeds))  # a heap: heappop takes out its smallest entry
    while waiting:
        _, node = heappop(waiting)
        g = totals.pop(node)
        yield node, g
        # The rule of x[3] sends back just that one entry. whole() fills in zeros for the others.
        for i, part in step(node, whole(g), node.parents):
            # Sum over the axes that NumPy stretched. If the shape still doesn't fit, the error names the op.
            parent, part = node.parents[i], unbroadcast(part, node.args[i], blame=node.op)
            if parent in totals:
                add_into(totals, parent, part)  # totals[parent] += part, since it was used twice
                continue
            totals[parent] = part
            if parent.op.rules:  # a leaf has no rules to run, so it needs no turn
                heappush(waiting, newest_first(parent))
    yield from totals.items()  # only the leaves are left


def newest_first(node: Node) -> tuple[int, Node]:
    return -node.time, node


@np.errstate(all="ignore")  # no warning about a NaN that may yet be removed, as below
def gradients(seeds: Gradients, step: Step, wanted: Wanted, masked: bool = False) -> Gradients:
    """Run a sweep to its end, and collect the gradients of the `wanted` nodes.

    In np.where(x > 0, np.sqrt(x), 0) at x = 0, sqrt is sent 0 but its slope is inf. That makes NaN, where we want 0.
    If this may have happened, it sweeps again, `masked`: more slowly, keeping track of which elements were used.
    """
    found, selecting = {}, []
    for node, g in sweep(seeds, masks.Masked(step, seeds) if masked else step):
        if wanted(node):
            found[node] = whole(g)
        if node.op.may_leave_out:  # as np.where and indexing leave some elements out
            selecting.append(node)
    if not masked and masks.nan_may_be_spurious(seeds, selecting, found):
        return gradients(seeds, step, wanted, masked=True)
    return found
