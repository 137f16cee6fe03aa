"""Second derivatives where the function itself chose between equal numbers, as `max(a, b)` and `x == 0` do.

Its choices may fit no smooth piece: at a tie, `max(a, b)` and `min(a, b)` both give `a`. The graph shows only the
branch that was taken. So the function runs once more, and each tie goes as it would after the step of `pieces`.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import CellType
from typing import TYPE_CHECKING

import numpy as np

from autograd.engine.cache import replay
from autograd.engine.modes import no_grad
from autograd.engine.runs import Run
from autograd.graph import Array
from autograd.ops.ties import Tie
from autograd.program.guards import Watch
from autograd.tensor import Tensor
from autograd.transforms.pieces import at_kinks, stepped, untied, with_values

if TYPE_CHECKING:
    from autograd.transforms.tape import Tape


class Nearby:
    """A graph's values after some multiple of the step, each worked out when it is first asked for."""

    def __init__(self, tape: Tape, steps: float) -> None:
        self.since = tape.since
        self.moved = {
            node: x + (steps - 1) * (x - _numbers(tape.nodes[node])) for node, x in stepped(tape.nodes).items()
        }

    def value(self, x: Array) -> Array:
        if not (isinstance(x, Tensor) and x.node):
            return _numbers(x)
        queue, needed = [x.node], set()
        for node in queue:  # which grows on the way
            if node.time > self.since and node.parents and node not in self.moved and node not in needed:
                needed.add(node)
                queue += node.parents.values()
        for node, (_, args) in replay(needed):
            if node in needed:
                self.moved[node] = no_grad(node.op)(*with_values(self.moved, node, args), **node.kwargs)
        return _numbers(self.moved.get(x.node, x))

    def untie(self, operands: Sequence[Array]) -> Sequence[Array]:
        return untied(*map(_numbers, operands), *map(self.value, operands))

    def overturns(self, tie: Tie) -> Array:
        return tie.choose(*self.untie(tie.operands)) != tie.outcome


def _numbers(x: Array) -> Array:
    return x.detach().numpy() if isinstance(x, Tensor) else x


@np.errstate(all="ignore")
def on_one_piece(tape: Tape, ties: Sequence[Tie]) -> Tape:
    """A run of the function whose choices all fit one smooth piece, if there is one. Otherwise `tape`."""
    ahead, behind = Nearby(tape, 1), Nearby(tape, -1)
    if not (overturned := [tie for tie in ties if np.any(ahead.overturns(tie))]):
        return tape
    # A choice that holds on neither side, as `x == 0` does, is a special case for this one point.
    elementwise = (tie for tie in overturned if tie.outcome.dtype.kind != "i")
    is_special = any(np.any(ahead.overturns(tie) & behind.overturns(tie)) for tie in elementwise)
    if not is_special and _is_one_choice(tape, ties):
        return tape
    other = _run_again(tape, ahead)
    return other if other and (_curves_otherwise if is_special else _joins_on)(tape, other) else tape


def _is_one_choice(tape: Tape, ties: Sequence[Tie]) -> bool:
    """Whether all the ties and kinks concern one value, and take it the same way. Then `pieces` needs no help."""
    side = ties[0].side
    if side is None or any(tie.side != side for tie in ties):
        return False
    return all(side[0] in node.parents.values() for node in at_kinks(tape.made_from_inputs(tape.graph)))


def _run_again(tape: Tape, ahead: Nearby) -> Tape | None:
    """None if the second run might be of another function, as when each call draws a batch."""
    held = [cell.cell_contents for cell in getattr(tape.function, "__closure__", None) or () if cell != CellType()]
    watch = Watch([("f", x) for x in (tape.function, *held)])
    if watch.iterators or watch.opaque or watch.may_draw:
        return None
    run = Run(tape.since, True, tape.nodes)
    run.untie = ahead.untie
    try:
        other = tape.ending_in(tape.run_again(run))
    except Exception:  # as when it checks that no number is negative
        return None
    if watch.drawn_from() or [y.shape for y in tape.outputs] != [y.shape for y in other.outputs]:
        return None
    # What it has changed may be only a log, or it may be the number of the next batch.
    if watch.changed() and not all(
        np.all(_are_close(*pair)) for pair in zip(_slopes(tape), _slopes(other), strict=True)
    ):
        return None
    return other


def _joins_on(tape: Tape, other: Tape) -> bool:
    """If the function jumps here, or its domain ends, only its own branch counts."""
    meet = all(np.all(_are_close(x, y)) for x, y in zip(tape.outputs, other.outputs, strict=True))
    return meet and all(np.all(np.isfinite(g)) for g in _slopes(other))


def _curves_otherwise(tape: Tape, other: Tape) -> bool:
    """Whether a special case has the wrong curvature, as the 1 in np.where(x == 0, 1, np.sin(x) / x) has.

    Half as far from the point, its gap to the general formula is a quarter. With the right curvature it is an eighth.
    If the gap stays as it is, the function jumps.
    """
    eps = max(float(np.finfo(x.dtype).eps) for x in tape.nodes.values())
    far, near, is_alike = Nearby(tape, eps**-0.25), Nearby(tape, eps**-0.25 / 2), True
    for x, y in zip(tape.outputs, other.outputs, strict=True):
        gap, half_as_far = (abs(each.value(x) - each.value(y)) for each in (far, near))
        rounding = 8 * eps * abs(far.value(x))
        is_alike &= bool(np.all(half_as_far <= gap / 6 + rounding))
        if np.any(half_as_far > gap / 1.25 + rounding):
            return False
    return not is_alike


def _slopes(tape: Tape) -> list[Array]:
    return no_grad(tape.pull)([np.ones(y.shape, y.dtype) for y in tape.outputs])


def _are_close(x: Array, y: Array) -> Array:
    rounding = np.finfo(np.result_type(y.dtype, 1.0)).eps ** 0.5
    return np.isclose(x, y, rounding, rounding**1.5, equal_nan=True)
