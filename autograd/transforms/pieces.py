"""Second derivatives at a tie or a kink.

The slope at a kink is a convention, and its derivative would be made up: softplus(x) = max(x, 0) + log1p(exp(-|x|))
would get a curvature of 0 at 0. So a gradient that will be differentiated again takes its derivatives from a copy of
the graph that lies on one adjacent smooth piece. Each tie goes as it would after a small step in one random direction.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autograd.engine.cache import replay
from autograd.engine.inputs import as_tensor
from autograd.engine.modes import no_grad
from autograd.graph import Array, Node
from autograd.ops.elementwise import no_slope_at
from autograd.tensor import Primitive, Tensor

# The first argument's value, with the second's derivatives.
with_slopes_of = Primitive(
    lambda value, other: np.array(value), None, lambda g, out, value, other: g, name="piece", elementwise=True
)


class Tip(NamedTuple):
    """`factor` times a length that is 0 in places. The length has a kink there, but its `square` is smooth."""

    square: Array
    factor: Array = 1


def smooth_copy(inputs: dict[Node, Array], nodes: set[Node]) -> dict[Node, Node]:
    """The twin of each node that comes after a tie. There are none if nothing ties."""
    if not at_kinks(nodes):
        return {}
    twins, tips, moved = dict[Node, Node](), dict[Node, Tip](), stepped(inputs)
    for node, (out, args) in replay(nodes - inputs.keys()):
        if node not in nodes or node in inputs:
            continue
        after = with_values(moved, node, args)
        moved[node] = _to_its_side(node, out, no_grad(node.op)(*after, **node.kwargs), moved)
        parents = {i: twins.get(parent, parent) for i, parent in node.parents.items()}
        twin = Node(node.op, node.args, node.kwargs, node.out, parents)
        twin.cache = node.cache
        if (smooth := _through_tips(node, args, parents, tips)) is not None:
            twin = smooth.node
        elif not _ties(node, out, args):
            twin = twin if parents != node.parents else node
        elif node.op.squared:
            tips[node] = Tip(node.op.squared(*_as_tensors(args, parents), **node.kwargs))
            twin.op = node.op.but(ties=None)
            # The tip of a cone has no smooth piece beside it.
            twin = no_slope_at(as_tensor(out, twin), (out == 0) & (moved[node] != 0)).node
        else:
            twin.op = _pinned(node, args, after)
        twins[node] = twin
    return twins


def at_kinks(nodes: set[Node]) -> list[Node]:
    """Those whose op is exactly at a kink."""
    kinked = {node for node in nodes if node.op.ties}
    return [node for node, (out, args) in replay(kinked) if node in kinked and _ties(node, out, args)] if kinked else []


def stepped(inputs: dict[Node, Array]) -> dict[Node, Array]:
    """Each input's value after the step."""
    rng, moved = np.random.default_rng(0), dict[Node, Array]()
    for node, x in inputs.items():
        moved[node] = _to_its_side(node, x, _nudged(x, rng), moved)
    return moved


def numbers_of(x: Array) -> Array:
    return x.storage.reveal(np.array, "numpy()") if isinstance(x, Tensor) else x


def with_values(values: dict[Node, Array], node: Node, args: Sequence[Array]) -> list[Array]:
    return [values.get(node.parents[i], x) if i in node.parents else x for i, x in enumerate(args)]


def _as_tensors(args: Sequence[Array], parents: dict[int, Node]) -> list[Array]:
    return [as_tensor(x, parents.get(i)) for i, x in enumerate(args)]


def _ties(node: Node, out: Array, args: Array) -> bool:
    return bool(node.op.ties and np.count_nonzero(node.op.ties(out, *args, **node.kwargs)))


def _nudged(x: Array, rng: np.random.Generator) -> Array:
    x = as_tensor(x).numpy()
    step = rng.standard_normal(x.shape) + (1j * rng.standard_normal(x.shape) if x.dtype.kind == "c" else 0)
    size, eps = np.max(np.abs(x), initial=0, where=np.isfinite(x)), np.finfo(x.dtype).eps
    return (x + max(size or 1, eps**0.25) * eps**0.4 * step).astype(x.dtype)


def _to_its_side(node: Node, value: Array, after: Array, moved: dict[Node, Array]) -> Array:
    """The function has already chosen a side for the ties of a value that it ranked, or compared with another."""
    if "order" in node.notes:  # hand the same steps out again, in the order that it found
        axis, direction, kind = node.notes["order"]
        places = np.argsort(np.argsort(direction * value, axis, kind=kind), axis)
        after = direction * np.take_along_axis(np.sort(direction * after, axis), places, axis).reshape(value.shape)
    for level, source, side in node.notes.get("ties", ()):
        level = numbers_of(level)
        level_after = moved.get(source, level)
        after = np.where(value == level, level_after + side * np.abs(after - level_after), after)
    return after


def _ranks(*pairs: Array) -> tuple[np.ndarray, ...]:
    """For operands and then the same after the step: numbers in the same order, and on the same side of 0, untied."""
    half = len(pairs) // 2
    now, after = (np.concatenate([0.0, *xs], axis=None).real for xs in (pairs[:half], pairs[half:]))
    ranks = np.unique(np.stack([now, after], 1), axis=0, return_inverse=True)[1].reshape(-1)
    ranks = np.where(np.isnan(now), np.nan, ranks - ranks[0])[1:]
    parts = np.split(ranks, np.cumsum([np.size(x) for x in pairs[: half - 1]]))
    return tuple(part.reshape(np.shape(x)) for part, x in zip(parts, pairs, strict=False))


untied = Primitive(_ranks)


def _pinned(node: Node, args: Array, after: Array) -> Primitive:
    """The node's op, with the slopes that it has after the step. Those depend only on the order of the operands."""
    op, ranks = node.op, untied(*args, *after)
    out = op(*ranks, **node.kwargs)
    return op.but(pull=lambda g, _, __, kwargs, at: op.pull(g, out, ranks, kwargs, at), ties=None, along=None)


def _through_tips(node: Node, args: Array, parents: dict[int, Node], tips: dict[Node, Tip]) -> Array:
    """A multiple of a tip is a tip too. Its square is smooth, and its higher powers are flat: return those."""
    like, (first, second) = node.op.like, (tips.get(node.parents.get(i)) for i in (0, 1))  # type: ignore[arg-type]
    if not (first or second):
        return None
    x, *rest = _as_tensors(args, parents)
    is_fixed_power = like is np.power and isinstance(args[1], int | float | np.number) and 1 not in parents
    exponent = args[1] if is_fixed_power else 2 * (like is np.square)
    if first and exponent >= 2:
        return first.factor**2 * first.square if exponent == 2 else np.where(args[0] == 0, 0, node.op(x, exponent))
    if like is np.multiply and first and second and first.square is second.square:
        return first.factor * second.factor * first.square
    if first and like in (np.multiply, np.divide, np.negative):
        tips[node] = Tip(first.square, node.op.forward(first.factor, *rest))
    elif first and like in (operator.getitem, np.reshape, np.transpose):
        tips[node] = Tip(node.op(first.factor**2 * first.square, *rest, **node.kwargs))
    elif second and like is np.multiply:
        tips[node] = Tip(second.square, x * second.factor)
    return None
