"""Which elements reach the result. The rest must send back exactly 0, even if they were NaN or inf."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from autograd.graph import Array, Node
from autograd.sums import Patch, Sums, unbroadcast


class Usage:
    """Follows a sweep, and zeroes what it sends to elements that are not used.

    Usage travels like a second gradient: nonzero means used. None stands for "every element".
    """

    def __init__(self, used: dict[Node, Array] | None = None) -> None:
        self.sums = Sums(used or {})
        self.wholly_used: set[Node] = set()

    def start(self, seeds: dict[Node, Array], lift: Any) -> None:
        self.results = [lift(node.out, None) if lift else node.out for node in seeds if node.out is not None]
        self.wholly_used.update(seeds.keys() - self.sums.totals.keys())

    @functools.cached_property
    def result_is_finite(self) -> bool:
        """If not, as with log(1 + exp(x)), a zero that meets an overflow is 1 / inf, and just as wrong."""
        return not any(np.count_nonzero(np.isinf(result)) for result in self.results)

    def hand_over(self, node: Node, to: Node) -> None:
        used = self.sums.take(node)
        if used is not None and node not in self.wholly_used:
            self.sums.add(to, used)

    def enter(self, node: Node, g: Array, out: Array, args: list[Any]) -> None:
        op: Any = node.op
        used = self.sums.take(node)
        if node in self.wholly_used:
            used = None
        if op.overflows and self.result_is_finite:  # the true value is finite, so zero times it is zero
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
            self.sums.add(parent, used if isinstance(used, Patch) else unbroadcast(used, node.args[i], node))
        return gradient
