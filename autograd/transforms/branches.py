"""Second derivatives where the function itself chose between equal numbers, as `max(a, b)` and `x == 0` do.

Its choices may fit no smooth piece: at a tie, `max(a, b)` and `min(a, b)` both give `a`. The graph shows only the
branch that was taken. So the function runs again, and each tie goes as it would after the step of `pieces`.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import CellType
from typing import TYPE_CHECKING

import numpy as np

from autograd.engine.cache import replay
from autograd.engine.modes import no_grad
from autograd.graph import Array, Node
from autograd.ops.ties import Tie
from autograd.program.guards import Watch
from autograd.tensor import Tensor
from autograd.transforms.pieces import at_kinks, numbers_of, stepped, untied, with_values

if TYPE_CHECKING:
    from autograd.transforms.tape import Tape


class Nearby:
    """A graph's values after some multiple of the step, each worked out when it is first asked for."""

    def __init__(self, tape: Tape, after_one: dict[Node, Array], steps: float) -> None:
        self.since = tape.since
        self.moved = {node: x + (steps - 1) * (x - numbers_of(tape.nodes[node])) for node, x in after_one.items()}

    def value(self, x: Array) -> Array:
        if not (isinstance(x, Tensor) and x.node):
            return numbers_of(x)
        queue, needed = [x.node], set()
        for node in queue:  # which grows on the way
            if node.time > self.since and node.parents and node not in self.moved and node not in needed:
                needed.add(node)
                queue += node.parents.values()
        for node, (_, args) in replay(needed):
            if node in needed:
                self.moved[node] = no_grad(node.op)(*with_values(self.moved, node, args), **node.kwargs)
        return numbers_of(self.moved.get(x.node, x))

    def untie(self, operands: Sequence[Array]) -> Sequence[Array]:
        return untied(*map(numbers_of, operands), *map(self.value, operands))

    def overturns(self, tie: Tie) -> Array:
        return tie.choose(*self.untie(tie.operands)) != tie.outcome


@np.errstate(all="ignore")
def on_one_piece(tape: Tape) -> Tape:
    """A run of the function whose choices all fit one smooth piece, if there is one. Otherwise `tape`."""
    after_one = stepped(tape.nodes)
    ahead, behind = Nearby(tape, after_one, 1), Nearby(tape, after_one, -1)
    overturned = [(tie, where) for tie in tape.ties if np.any(where := ahead.overturns(tie))]
    if not overturned:
        return tape
    # A choice that holds on neither side, as `x == 0` does, is a special case for this one point. An index is not one.
    is_special = any(
        tie.outcome.dtype.kind != "i" and np.any(where & behind.overturns(tie)) for tie, where in overturned
    )
    if not is_special and _is_one_choice(tape):
        return tape
    other = _run_again(tape, ahead)
    if not other:
        return tape
    order = _order_of_gap(tape, other, after_one) if is_special else 0
    if order > 2:  # the special case has the right curvature
        return tape
    # One that has not, such as the 1 in np.where(x == 0, 1, np.sin(x) / x), gives way even to NaN.
    return other if order > 0 or _joins_on(tape, other) else tape


def _is_one_choice(tape: Tape) -> bool:
    """Whether all the ties and kinks concern one value, and take it the same way. Then `pieces` needs no help."""
    side = tape.ties[0].side
    if side is None or any(tie.side != side for tie in tape.ties):
        return False
    return all(side[0] in node.parents.values() for node in at_kinks(tape.made_from_inputs(tape.graph)))


def _run_again(tape: Tape, ahead: Nearby) -> Tape | None:
    """None if the second run might be of another function, as when each call draws a batch."""
    held = [cell.cell_contents for cell in getattr(tape.function, "__closure__", None) or () if cell != CellType()]
    watch = Watch([("f", x) for x in (tape.function, *held)])
    if watch.iterators or watch.opaque or watch.has_generators:
        return None

    def is_as_first(other: Tape) -> bool:
        return all(np.all(_are_close(*pair)) for pair in zip(_slopes(tape), _slopes(other), strict=True))

    try:
        other = tape.ending_in(tape.run_again(untie=ahead.untie))
        # Other slopes may be due to the ties, or to a counter that picks the next batch. A plain run tells which.
        repeats = not watch.drawn_from() and (is_as_first(other) or is_as_first(tape.ending_in(tape.run_again())))
    except Exception:  # as when it checks that no number is negative
        return None
    return other if repeats and [y.shape for y in tape.outputs] == [y.shape for y in other.outputs] else None


def _joins_on(tape: Tape, other: Tape) -> bool:
    """If the function jumps here, or its domain ends, only its own branch counts."""
    meet = all(np.all(_are_close(x, y)) for x, y in zip(tape.outputs, other.outputs, strict=True))
    return meet and all(np.all(np.isfinite(g)) for g in _slopes(other))


def _order_of_gap(tape: Tape, other: Tape, after_one: dict[Node, Array]) -> float:
    """The n for which the two runs are hⁿ apart at a distance h from the point. It is 0 if rounding hides that.

    A jump has order 0, another slope 1, and another curvature 2. A run that has no value nearby counts as 1.
    """
    eps, gaps = tape.eps, []
    for halvings in range(12):
        at = Nearby(tape, after_one, eps**-0.4 / 2**halvings)  # the first is about 1 away
        pairs = [(at.value(x), at.value(y)) for x, y in zip(tape.outputs, other.outputs, strict=True)]
        gaps.append(sum(np.sum(np.maximum(abs(x - y) - 16 * eps * abs(x), 0)) for x, y in pairs))
    orders = -np.diff(np.log2(np.stack(gaps)))
    steady = [n for k in range(9) if (n := np.rint(orders[k])) > 0 and np.all(abs(orders[k : k + 3] - n) < 0.15)]
    return 1 if np.isnan(gaps[-1]) else steady[-1] if steady else 0


def _slopes(tape: Tape) -> list[Array]:
    return no_grad(tape.pull)([np.ones(y.shape, y.dtype) for y in tape.outputs])


def _are_close(x: Array, y: Array) -> Array:
    rounding = np.finfo(np.result_type(y.dtype, 1.0)).eps ** 0.5
    return np.isclose(x, y, rounding, rounding**1.5, equal_nan=True)
