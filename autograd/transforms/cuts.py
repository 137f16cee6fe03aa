"""A function may take numbers out of the graph, as `.item()` does, to log them or to shift by them.

That does no harm, unless some element of its input can move some element of its output in no other way. NaN serves as
a dye to find the elements that the graph leaves unconnected. If there are any, and the source does not show the numbers
to be harmless, the function is run again with them bent a little, to see whether they matter.
"""

from __future__ import annotations

import contextlib
import operator
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from autograd.backward import Parts, sweep
from autograd.engine.cache import IN_PLACE
from autograd.engine.frames import Spot
from autograd.engine.interpreters import is_running
from autograd.engine.lifetimes import is_gone
from autograd.engine.ownership import is_sole_owner
from autograd.engine.runs import Cut
from autograd.engine.sums import whole
from autograd.graph import Array, Node, ancestors
from autograd.program.stand_ins import Unrepeatable
from autograd.program.tracer import Tracer
from autograd.tensor import Tensor, wrap
from autograd.transforms.flows import may_come_back
from autograd.transforms.tape import Tape

Masks = dict[Node, Array]  # for each node, true at some of its elements


class CutOff(TypeError, AssertionError):
    """An output depends on an input, but not through the graph. To `gradcheck`, that is a wrong gradient."""


@np.errstate(all="ignore")
def check_cuts(tape: Tape, cuts: Sequence[Cut]) -> None:
    suspects = {node for node, spot in cuts if may_come_back(spot)}
    suspects &= tape.made_from_inputs({node for node in ancestors(suspects, tape.since) if not is_gone(node)})
    if not suspects:
        return
    ends = [y.node for y in tape.outputs if y.node]
    made = tape.made_from_inputs(tape.graph)
    is_constant = made.isdisjoint(ends)
    reached: Masks = dict.fromkeys(made, np.True_)
    if any(y.size > 1 for y in tape.outputs):
        reached = _made_from(tape, dict.fromkeys(tape.nodes, np.True_), ends)
    constant = [~reached.get(y.node, np.False_) & (y.dtype.kind in "fc") for y in tape.outputs]  # type: ignore[arg-type]
    trials = [(dict.fromkeys(suspects, np.True_), constant)]
    is_just_the_loss = all(node in tape.graph and node.out.size == 1 for node in suspects)
    if not (is_constant or is_just_the_loss) and any(map(np.any, (unused := _unused(tape, made)).values())):
        trials.append((_made_from(tape, unused, suspects), [np.True_] * len(constant)))
    for bent, watched in trials:
        spots = [spot for node, spot in cuts if np.any(bent.get(node)) and may_come_back(spot)]
        if spots and any(map(np.any, watched)) and _matters(tape, set(spots), watched):
            raise CutOff(
                "The result depends on an input only through numbers that were taken out of the graph, at "
                f"{spots[-1].source}. Its gradient would be 0. Keep them as arrays, and use NumPy's functions on them. "
                "autograd.adapt(f) sees through .item() and .tolist()."
            )


def _dyed(like: Array, where: Array = True) -> np.ndarray:
    return np.where(where, np.full(like.shape, np.nan, like.dtype), 0)


def _unused(tape: Tape, made: set[Node]) -> Masks:
    """The elements of each input that don't lead to an output."""
    if not any(node.op.selects for node in made):
        return {node: np.bool_(node not in tape.graph) for node in tape.nodes}

    def step(node: Node, g: Array, positions: Iterable[int]) -> Parts:
        wanted = [i for i in positions if node.parents[i] in made]
        if node.op.is_plain and (node.op.elementwise or node.op.moves):
            return node.op.pull(g, node.out, node.args, node.kwargs, wanted)
        return [(i, _dyed(node.args[i])) for i in wanted]  # take it that the op mixes all its elements

    seeds = {y.node: _dyed(y) for y in tape.outputs if y.node and y.node in made}
    found = {node: whole(g) for node, g in sweep(seeds, step) if node in tape.nodes}
    return {node: ~np.isnan(found.get(node, 0)) for node in tape.nodes}


def _made_from(tape: Tape, sources: Masks, ends: Collection[Node]) -> Masks:
    """The elements of each of the `ends` that these elements of the inputs lead to."""
    dye = {node: _dyed(node.out, mask) for node, mask in sources.items() if mask.any()}
    order = sorted(ancestors(ends, tape.since) - sources.keys(), key=operator.attrgetter("time"))
    uses = Counter([*ends, *(parent for node in order for parent in node.parents.values())])
    for node in order:
        op, given = node.op, {i: parent for i, parent in node.parents.items() if parent in dye}
        args = [*node.args]
        for i, parent in given.items():
            uses[parent] -= 1
            args[i] = dye[parent] if uses[parent] else dye.pop(parent)
        if given and op.like in IN_PLACE and 0 in given and is_sole_owner(args, 0):
            dye[node] = IN_PLACE[op.like](*args, **node.kwargs)  # so that a loop that fills rows stays O(n)
        elif given and op.is_plain and (op.elementwise or op.moves):
            dye[node] = _dyed(node.out, np.isnan(op.forward(*args, **node.kwargs)))
        elif given:
            dye[node] = tuple(map(_dyed, node.out)) if isinstance(node.out, tuple) else _dyed(node.out)  # type: ignore[assignment]
    return {node: np.isnan(dye[node]) for node in ends if node in dye}


def _matters(tape: Tape, spots: set[Spot], watched: list[Array]) -> bool:
    """Whether the `watched` elements of the outputs may move with the numbers that are taken out at these spots."""
    if is_running(Tracer):
        raise Unrepeatable("it takes numbers out of the graph")
    rounding = min(16 * tape.eps, 1e-5)  # all that a shift changes

    def differ(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
        pairs = zip(first, second, watched, strict=True)
        return any(np.any(~np.isclose(a, b, rounding, 0, equal_nan=True) & mask) for a, b, mask in pairs)

    for step in (0.01, -0.01):
        with contextlib.suppress(Exception):  # it may refuse numbers that it never asked for
            near, middle = _outputs(tape, spots, step), _outputs(tape, spots, 2 * step)
            if differ(near, middle) and differ(middle, _outputs(tape, spots, 3 * step)):  # once may be a mere jump
                return True
            _outputs(tape, set(), 0)  # so that whatever the function keeps comes from the true numbers
            return False
    return True


def _outputs(tape: Tape, spots: set[Spot], size: float) -> list[np.ndarray]:
    def bend(tensor: Tensor, spot: Spot) -> Tensor:
        if spot not in spots:
            return tensor
        x = tensor.storage.read()  # each element by another amount, or a function of differences would not move
        step = (
            size
            * np.random.default_rng(spot.source.line).uniform(0.5, 1, x.shape)
            * (1 + 1j if x.dtype.kind == "c" else 1)
        )
        return wrap((x + (abs(x) + 1) * step).astype(x.dtype))

    return [y.storage.read() for y in tape.run_again(bend=bend)]
