"""A function may take numbers out of the graph, as `.item()` does, to log them or to shift by them.

That does no harm, unless some element of its input can move some element of its output in no other way.
"""

from __future__ import annotations

import operator
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from autograd.engine.frames import Source
from autograd.engine.modes import no_grad
from autograd.graph import Array, Node, ancestors
from autograd.ops.indexing import is_basic
from autograd.tensor import Tensor, wrap

if TYPE_CHECKING:
    from autograd.transforms.tape import Tape

Masks = dict[Node, np.ndarray]  # for each input, true at some of its elements


class CutOff(TypeError, AssertionError):
    """An output depends on an input, but not through the graph. To `gradcheck`, that is a wrong gradient."""


def check_cuts(tape: Tape, cuts: dict[Node, Source]) -> None:
    """Look in the graph for elements that it leaves unconnected. If there are any, run the function to see."""
    made = tape.made_from_inputs(tape.graph)
    constant = [_constant_part(y, made) & (y.dtype.kind in "fc") for y in tape.outputs]
    if not any(map(np.any, constant)) and all(node in tape.graph and node.out.size == 1 for node in cuts):
        return  # the usual look at the loss
    taken, used = _reached(tape, cuts), _reached(tape, [y.node for y in tape.outputs if y.node])
    unused = {node: taken[node] & ~used[node] for node in taken}
    for moving, watched in (taken, constant), (unused, [np.True_] * len(constant)):
        if not (any(map(np.any, moving.values())) and any(map(np.any, watched))):
            continue
        near, far = (_outputs(tape, moving, size) for size in (1e-3, 2e-3))  # on one side, in case of a step just here
        if _differ(near, far, watched) and not _differ(far, _outputs(tape, moving, 2e-3), watched):  # and not by chance
            culprits = (line for node, line in reversed(cuts.items()) if _overlap(moving, _reached(tape, [node])))
            raise CutOff(
                "The result depends on an input only through numbers that were taken out of the graph, at "
                f"{next(culprits)}. Its gradient would be 0. Keep them as arrays, and use NumPy's functions on them. "
                "autograd.adapt(f) sees through .item() and .tolist()."
            )


def _reached(tape: Tape, ends: Collection[Node]) -> Masks:
    """The elements of each input that these nodes were made from. Slices and reshapes are followed exactly."""
    masks = {node: np.zeros(x.shape, bool) for node, x in tape.nodes.items()}
    windows, wholly_used = dict(masks), set(ends)
    for node in sorted(ancestors(ends, tape.since) - masks.keys(), key=operator.attrgetter("time")):
        if (window := _window(node, windows.get(node.parents.get(0)))) is not None:  # type: ignore[arg-type]
            windows[node] = window
        else:
            wholly_used.update(node.parents.values())
    for node in wholly_used & windows.keys():
        windows[node][...] = True
    return masks


def _window(node: Node, mask: Array) -> Array:
    """The view of its argument's mask that the node takes, if it only takes a view."""
    if mask is not None and node.op.like is operator.getitem and is_basic(index := node.args[1:]):
        return mask[(*index,) if ... in index else (*index, ...)]
    if mask is not None and node.op.like in (np.reshape, np.transpose):
        return view if np.may_share_memory(view := node.op.forward(mask, **node.kwargs), mask) else None
    return None


def _constant_part(y: Tensor, made: set[Node]) -> Array:
    """The elements of an output that were put in as constants, by stacking or by assigning."""
    node, constant, unknown = y.node, np.zeros(y.shape, bool), np.ones(y.shape, bool)
    while node and node in made and node.parents and node.out.shape == y.shape:
        is_live = [node.parents.get(i) in made for i in range(len(node.args))]
        if node.op.like in (np.stack, np.concatenate):
            parts = [np.full(np.shape(x), not live) for x, live in zip(node.args, is_live, strict=True)]
            return constant | (unknown & node.op.forward(*parts, **node.kwargs))
        if node.op.like is operator.setitem:
            index = tuple(node.args[2:])
            constant[index] |= unknown[index] & (not is_live[1])
            unknown[index], node = False, node.parents.get(0)
        elif node.op.elementwise and sum(is_live) == 1:
            node = node.parents[is_live.index(True)]
        else:
            break
    return constant if node in made else constant | unknown


def _outputs(tape: Tape, moving: Masks, size: float) -> list[Tensor]:
    """Each element is moved by another amount, or a function of differences would seem not to move."""
    rng = np.random.default_rng(0)
    steps = [(size * moving[node] * rng.uniform(0.5, 1, x.shape)).astype(x.dtype) for node, x in tape.nodes.items()]
    inputs = [x + (abs(x) + 0.01) * step for x, step in zip(map(wrap, tape.nodes.values()), steps, strict=True)]
    return no_grad(tape.outputs_at)(inputs)


def _differ(first: list[Tensor], second: list[Tensor], watched: list[Array]) -> bool:
    return any(
        a.shape == b.shape and np.shape(mask) in ((), a.shape) and np.any((a != b) & ((a == a) | (b == b)) & mask)
        for a, b, mask in zip(first, second, watched, strict=True)
    )


def _overlap(first: Masks, second: Masks) -> bool:
    return any(np.any(first[node] & second[node]) for node in first)
