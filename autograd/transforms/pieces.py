"""Second derivatives at a tie or a kink.

The slope at a kink is a convention, and its derivative would be made up: softplus(x) = max(x, 0) + log1p(exp(-|x|))
would get a curvature of 0 at 0. So a gradient that will be differentiated again takes its derivatives from a copy of
the graph that lies on one adjacent smooth piece. Each tie goes as it would after a small step in one random direction.
"""

from __future__ import annotations

import copy

import numpy as np

from autograd.engine.cache import replay
from autograd.engine.inputs import as_tensor
from autograd.engine.modes import no_grad
from autograd.graph import Array, Node
from autograd.ops.elementwise import no_slope_at
from autograd.tensor import Primitive

# The first argument's value, with the second's derivatives.
with_slopes_of = Primitive(
    lambda value, other: np.array(value), None, lambda g, out, value, other: g, name="piece", elementwise=True
)


def smooth_copy(inputs: dict[Node, Array], nodes: set[Node]) -> dict[Node, Node]:
    """The twin of each node that comes after a tie. There are none if nothing ties."""
    kinked = {node for node in nodes if node.op.ties}
    tied = {node for node, (out, args) in replay(kinked) if node in kinked and _ties(node, out, args)}
    if not tied:
        return {}
    rng, twins = np.random.default_rng(0), dict[Node, Node]()
    moved = {node: _to_its_side(node, x, _nudged(x, rng)) for node, x in inputs.items()}
    tips: dict[Node, Array] = {}  # a length that is 0 in places -> its square, as a Tensor
    for node, (out, args) in replay(nodes - inputs.keys()):
        if node not in nodes or node in inputs:
            continue
        after = [moved.get(node.parents.get(i), x) for i, x in enumerate(args)]  # type: ignore[arg-type]
        moved[node] = _to_its_side(node, out, no_grad(node.op)(*after, **node.kwargs))
        parents = {i: twins.get(parent, parent) for i, parent in node.parents.items()}
        if (smooth := _power_of_a_tip(node, args, parents, tips)) is not None:
            twins[node] = smooth.node
        elif node in tied or parents != node.parents:
            twins[node] = Node(node.op, node.args, node.kwargs, node.out, parents)
            twins[node].cache = node.cache
        if node in tied and node.op.squared:
            tips[node] = node.op.squared(*[as_tensor(x, parents.get(i)) for i, x in enumerate(args)], **node.kwargs)
            twins[node].op = _with_pull(node.op, node.op.pull)
            # The tip of a cone has no smooth piece beside it.
            twins[node] = no_slope_at(as_tensor(out, twins[node]), (out == 0) & (moved[node] != 0)).node
        elif node in tied:
            twins[node].op = _pinned(node, args, after)
    return twins


def _ties(node: Node, out: Array, args: Array) -> bool:
    assert node.op.ties
    return bool(np.count_nonzero(node.op.ties(out, *args, **node.kwargs)))


def _nudged(x: Array, rng: np.random.Generator) -> Array:
    x = as_tensor(x).numpy()
    step = rng.standard_normal(x.shape) + (1j * rng.standard_normal(x.shape) if x.dtype.kind == "c" else 0)
    size = np.max(np.abs(x), initial=0, where=np.isfinite(x))
    return (x + (size + (size == 0)) * np.finfo(x.dtype).eps ** 0.4 * step).astype(x.dtype)


def _to_its_side(node: Node, value: Array, moved: Array) -> Array:
    """The function has already chosen a side for the ties of a value that it compared with a number."""
    if "tie" not in node.notes:
        return moved
    level, side = node.notes["tie"]
    return np.where(value == level, level + side * np.abs(moved - level), moved)


def _ranks(*pairs: Array) -> tuple[np.ndarray, ...]:
    """For operands and then the same after the step: numbers in the same order, and on the same side of 0, untied."""
    half = len(pairs) // 2
    now, after = (np.concatenate([0.0, *xs], axis=None).real for xs in (pairs[:half], pairs[half:]))
    ranks = np.unique(np.stack([now, after], 1), axis=0, return_inverse=True)[1].reshape(-1)
    ranks = np.where(np.isnan(now), np.nan, ranks - ranks[0])[1:]
    parts = np.split(ranks, np.cumsum([np.size(x) for x in pairs[: half - 1]]))
    return tuple(part.reshape(np.shape(x)) for part, x in zip(parts, pairs, strict=False))


_untied = Primitive(_ranks)


def _pinned(node: Node, args: Array, after: Array) -> Primitive:
    """The node's op, with the slopes that it has after the step. Those depend only on the order of the operands."""
    op, untied = node.op, _untied(*args, *after)
    out = op(*untied, **node.kwargs)
    return _with_pull(op, lambda g, _, __, kwargs, positions: op.pull(g, out, untied, kwargs, positions))


def _with_pull(op: Primitive, pull: object) -> Primitive:
    twin = copy.copy(op)
    vars(twin).update(pull=pull, ties=None, along=None)
    return twin


def _power_of_a_tip(node: Node, args: Array, parents: dict[int, Node], tips: dict[Node, Array]) -> Array:
    """A length's square is smooth even at the tip, and its higher powers are flat there."""
    square = tips.get(node.parents.get(0))  # type: ignore[arg-type]
    if square is None or not (node.op.elementwise and node.out.shape == square.shape):
        return None
    if node.op.like is np.power and type(args[1]) is not np.ndarray and 1 not in node.parents and args[1] == 2:
        return square
    if node.op.like is np.square or (node.op.like is np.multiply and node.parents.get(1) is node.parents[0]):
        return square
    if node.op.like is np.power and type(args[1]) in (int, float) and args[1] > 2:
        return np.where(args[0] == 0, 0, node.op(as_tensor(args[0], parents[0]), args[1]))
    return None
