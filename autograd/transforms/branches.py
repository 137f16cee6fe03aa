"""Second derivatives where the function itself chose between equal numbers, as `max(a, b)` and `x == 0` do.

Its choices may fit no smooth piece: at a tie, `max(a, b)` and `min(a, b)` both give `a`. The graph shows only the
branch that was taken. So the function runs once more, and each tie goes as it would after the step of `pieces`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from autograd.engine.cache import replay
from autograd.engine.disguise import Run
from autograd.engine.modes import no_grad
from autograd.graph import Array, Node
from autograd.ops.ties import Tie
from autograd.tensor import Tensor
from autograd.transforms.pieces import at_kinks, stepped, untied, with_values

if TYPE_CHECKING:
    from autograd.transforms.tape import Tape


@np.errstate(all="ignore")
def on_one_piece(tape: Tape, ties: Sequence[Tie]) -> Tape:
    """A run of the function whose choices all fit one smooth piece."""
    moved = stepped(tape.nodes)

    def untie(operands: Sequence[Array]) -> Sequence[Array]:
        now = [x.detach().numpy() if isinstance(x, Tensor) else x for x in operands]
        nodes = {i: x.node for i, x in enumerate(operands) if isinstance(x, Tensor) and x.node}
        _follow_the_step([*nodes.values()], moved, tape.since)
        return untied(*now, *[moved.get(nodes[i], x) if i in nodes else x for i, x in enumerate(now)])

    if _agree(tape, ties) or all(np.array_equal(tie.choose(*untie(tie.operands)), tie.outcome) for tie in ties):
        return tape
    again = Run(tape.since, True, tape.nodes)
    again.untie = untie
    try:
        other = tape.ending_in(tape.run_again(again))
    except Exception:  # it allows no numbers on that side
        return tape
    return other if _joins_on(tape, other, is_lone_point=any(tie.side is None for tie in ties)) else tape


def _agree(tape: Tape, ties: Sequence[Tie]) -> bool:
    """Whether there was only one choice, about the very value that every kink is of. `pieces` can follow that."""
    side = ties[0].side
    if side is None or any(tie.side != side for tie in ties):
        return False
    return all(side[0] in node.parents.values() for node in at_kinks(tape.made_from_inputs(tape.graph)))


def _follow_the_step(queue: list[Node], moved: dict[Node, Array], since: int) -> None:
    """Add these nodes' values after the step to `moved`."""
    needed = set()
    for node in queue:  # which grows on the way
        if node.time > since and node.parents and node not in moved and node not in needed:
            needed.add(node)
            queue += node.parents.values()
    for node, (_, args) in replay(needed):
        if node in needed:
            moved[node] = no_grad(node.op)(*with_values(moved, node, args), **node.kwargs)


def _joins_on(tape: Tape, other: Tape, is_lone_point: bool) -> bool:
    """If the function jumps here, or its domain ends, only its own branch counts.

    But a lone point, such as 0 in `np.where(x == 0, 1, np.sin(x) / x)`, has no curvature: NaN is nearer the truth.
    """
    if [y.shape for y in tape.outputs] != [y.shape for y in other.outputs]:
        return False
    for x, y in zip(tape.outputs, other.outputs, strict=True):
        rounding = np.finfo(np.result_type(y.dtype, 1.0)).eps ** 0.5
        if not np.all(np.isclose(x, y, rounding, rounding**1.5, equal_nan=True) | (is_lone_point & np.isnan(y))):
            return False
    slopes = no_grad(other.pull)([np.ones(y.shape, y.dtype) for y in other.outputs])
    return is_lone_point or all(np.all(np.isfinite(slope)) for slope in slopes)
