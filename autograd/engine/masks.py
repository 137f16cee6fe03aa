"""Which elements reach the result. The rest must send back exactly 0, even if they were NaN or inf."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from autograd.engine import inputs
from autograd.engine.cache import values_of
from autograd.engine.modes import no_grad
from autograd.engine.sums import Patch, add_into, unbroadcast, whole
from autograd.graph import Array, Node

if TYPE_CHECKING:
    from autograd.backward import Gradients, Parts, Step


def nan_may_be_spurious(seeds: Gradients, selecting: list[Node], found: Gradients) -> bool:
    """Whether a sweep found a NaN that may have come from an element that a `selecting` node or a seed left out."""
    is_one_number = len(seeds) == 1 and not next(iter(seeds.values())).ndim  # a larger seed may be zero in places
    if is_one_number and (not selecting or all(map(_indexes_a_leaf, selecting))):
        return False
    return any(map(has_nan, found.values()))


def has_nan(x: Array) -> bool:
    nans = np.isnan(x)
    return bool(nans.any()) if hasattr(nans, "node") else 1 in nans.tobytes()  # the second is the quicker


def may_leave_out(seeds: Gradients, nodes: Iterable[Node]) -> bool:
    """Whether any element can go unused in a sweep through these nodes."""
    if any(not getattr(g, "requires_grad", False) and np.count_nonzero(g) < g.size for g in seeds.values()):
        return True
    for node in nodes:
        if not node.op.may_leave_out:
            continue
        if not node.op.selects:
            out = values_of(node)[0]
            if np.count_nonzero(out == 0) or np.count_nonzero(np.isinf(out)):
                return True
        elif not (node.op.like is operator.getitem and node.parents[0].notes.get("is input")):
            return True
    return False


def _indexes_a_leaf(node: Node) -> bool:
    """That leaves true zeros, and no rule comes after to multiply them."""
    return node.op.like is operator.getitem and not node.parents[0].parents


class Masked:
    """A step that also follows which elements are used, and zeroes what it sends to the others.

    Usage travels like a second gradient, in which nonzero means used. None stands for "every element".
    """

    def __init__(self, step: Step, seeds: Gradients) -> None:
        self.step, self.roots = step, list(seeds)
        # A zero in a seed asks nothing of that element, unless the seed is itself going to be differentiated.
        self.used = {node: abs(g) for node, g in seeds.items() if not getattr(g, "requires_grad", False)}
        self.wholly_used = seeds.keys() - self.used.keys()

    @functools.cached_property
    def result_is_finite(self) -> bool:
        """If not, as with log(1 + exp(x)), a zero that meets an overflow is 1 / inf, and just as wrong."""
        results = [root.cache.result(root) if root.cache else root.out for root in self.roots if root.op.rules]
        return not any(np.count_nonzero(np.isinf(result)) for result in results)

    def __call__(self, node: Node, g: Array, positions: Iterable[int]) -> Parts:
        if not node.op.rules:
            return
        op, (out, args) = node.op, values_of(node)
        if op.vanishes and self.result_is_finite:  # exp(-inf) stays 0 whatever moves, even if its log is taken next
            g = np.where((out == 0) & ~np.isfinite(g), 0, g)
        used = self._usage_of(node, g, out)
        if used is not None and not (op.elementwise or op.moves) and (reach := _reach(node, used)):
            yield from self._through_rows(node, g, positions, reach, used)
            return
        if used is None or not (op.elementwise or op.moves):
            self.wholly_used.update(node.parents.values())
            yield from self.step(node, g, positions)
            return
        # A rule that only moves elements about moves their usage the same way.
        moved: dict = dict(op.pull(used, out, args, node.kwargs, positions)) if op.moves else {}
        for i, part in self.step(node, g, positions):
            parent = node.parents[i]
            reached: Array = moved.get(i, used)
            if op.elementwise or (op.selects and not isinstance(reached, Patch)):
                mask = reached != 0
                part, reached = np.where(mask, part, 0), mask.astype(reached.dtype)
            if parent.parents:
                self._send(parent, unbroadcast(reached, node.args[i], node.op))
            yield i, part

    def _through_rows(
        self, node: Node, g: Array, positions: Iterable[int], reach: dict[int, Array], used: Array
    ) -> Parts:
        """For an op that mixes elements, as a reduction or a product does. A NaN in an unused row must not spread."""
        (out, args), parents = values_of(node), node.parents
        spoiled = [i for i in reach if not _is_finite(args[i])]
        if spoiled or not all(map(_is_finite, _parts(out))):
            # Cleaned on Tensors, so that the next derivative leaves those elements out too.
            clean = {i: _cleaned(inputs.as_tensor(args[i], parents.get(i)), reach[i]) for i in spoiled}
            args = [_like(clean[i], x) if i in clean else x for i, x in enumerate(args)]
            sources = parents | {i: x.node for i, x in clean.items() if x.node}
            if spoiled:
                with contextlib.suppress(np.linalg.LinAlgError):
                    fresh = no_grad(node.op)(*args, **node.kwargs)
                    out = type(out)(fresh) if isinstance(out, tuple) else fresh
            # An unused -inf may be true, and in a row that is used: log_softmax's rule needs it.
            out = _each(lambda x, y: _cleaned(x, (y != 0) | ~np.isnan(x)), out, used)
            node = Node(node.op, args, node.kwargs, out, sources)
        for i, part in self.step(node, g, positions):
            if parents[i].parents:
                self._send(parents[i], reach[i].astype(part.dtype))
            yield i, np.where(reach[i], part, 0)

    def _usage_of(self, node: Node, g: Array, out: Array) -> Array:
        used = whole(self.used.pop(node, None))
        if node in self.wholly_used or (isinstance(used, (np.ndarray, np.generic)) and used.all()):
            used = None
        if node.op.overflows and self.result_is_finite:  # the true value is finite, so zero times it is zero
            alive = (g != 0) | ~np.isinf(out)
            return (alive if used is None else alive & (used != 0)).astype(out.dtype)
        return np.ones(out.shape, out.dtype) if used is None and node.op.selects else used

    def _send(self, parent: Node, used: Array) -> None:
        if parent in self.used:
            add_into(self.used, parent, used)
        else:
            self.used[parent] = used


def _reach(node: Node, used: Array) -> dict[int, Array]:
    """Which elements of each argument go into the used outputs. It is empty if there is no telling.

    The rules can tell: on harmless operands, a NaN in place of each used output's gradient shows up just there.
    """
    op, (out, args) = node.op, values_of(node)
    floats = [i for i, x in enumerate(args) if getattr(getattr(x, "dtype", None), "kind", "") in ("f", "c")]
    positions = [i for i in floats if op.joint or (i < len(op.rules) and op.rules[i])]
    if not op.pure:
        return {}
    harmless = [_harmless(x) if i in floats else x for i, x in enumerate(args)]
    dye = _each(lambda x: np.where(x != 0, np.nan, 0).astype(x.dtype), used)
    given = [dye, _each(_harmless, out), *harmless]
    if any(hasattr(x, "node") for x in _parts(dye)):  # rules take either Tensors or ndarrays, not a mixture
        given = [*map(inputs.as_tensor, given)]
    try:
        parts = list(op.pull(given[0], given[1], given[2:], node.kwargs, positions))
    except np.linalg.LinAlgError:
        return {}
    return {i: np.isnan(unbroadcast(whole(part), args[i], node.op)) for i, part in parts}


def _like(tensor: Array, value: Array) -> Array:
    """A Tensor's numbers, in the form that a node's `value` has: an ndarray, or under jit a Tensor."""
    return tensor.detach() if hasattr(value, "node") else tensor.storage.read()


def _is_finite(x: Array) -> bool:
    return not np.count_nonzero(~np.isfinite(x))


def _harmless(like: Array) -> np.ndarray:
    return (1.5 + np.sin(np.arange(like.size) ** 2.0)).astype(like.dtype).reshape(like.shape)


def _cleaned(x: Array, used: Array) -> Array:
    return np.where(used | np.isfinite(x), x, _harmless(x))


def _parts(x: Array) -> list[Array]:
    return list(x) if isinstance(x, tuple) else [x]


def _each(function: Callable[..., Array], *values: Array) -> Array:
    """`function` of an op's output, or of each if it has several."""
    return type(values[0])(map(function, *values)) if isinstance(values[0], tuple) else function(*values)
