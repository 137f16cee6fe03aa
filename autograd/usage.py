"""Which elements reach the result. The rest must send back exactly 0, even if they were NaN or inf."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.graph import Array, Node
from autograd.sums import Patch, Sums, fit


class Usage:
    """Follows a sweep, and zeroes what it sends to elements that are not used.

    Usage travels like a second gradient: nonzero means used. None stands for "every element".
    """

    def __init__(self, used: dict[Node, Array] | None = None) -> None:
        self.sums = Sums(used or {})
        self.wholly_used: set[Node] = set()

    def start(self, seeds: dict[Node, Array]) -> None:
        self.wholly_used.update(seeds.keys() - self.sums.totals.keys())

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
        if op.elementwise or (op.selects and not isinstance(used, Patch)):
            mask = used != 0
            gradient, used = np.where(mask, gradient, 0), mask.astype(used.dtype)
        if parent.parents:
            self.sums.add(parent, used if isinstance(used, Patch) else fit(used, node.args[i], node))
        return gradient
