"""`checkpoint`: trade time for memory by keeping a function's ops but not their results."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd.graph import Array, Node, ancestors, clock, mode, switch
from autograd.tensor import Primitive, Tensor, hold, wrap
from autograd.trees import leaves, tree_map
from autograd.views import View


class Step(NamedTuple):
    op: Any
    constants: list[Any]
    kwargs: dict[str, Any]
    sources: list[tuple[int, int]]  # (argument's position, place in the list of results)


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with its intermediate results dropped and computed again during the backward pass.

    It is the recorded ops that run again, not `f`. So they see the same weights and the same
    dropout masks, and `f`'s side effects happen once.
    """

    @functools.wraps(f)
    def forgetful(*args: Any, **kwargs: Any) -> Any:
        if mode.tracer or not mode.recording:
            return f(*args, **kwargs)
        since = next(clock)
        with switch("thrifty", False):
            result = f(*args, **kwargs)
        given = {id(x) for x in leaves((args, kwargs))}
        outputs = [y for y in leaves(result) if isinstance(y, Tensor) and _is_own(y, given, since)]
        folded = _fold(outputs, since) if outputs else {}
        return tree_map(lambda y: folded.get(id(y), y), result)

    return forgetful


def _is_own(y: Tensor, given: set[int], since: int) -> bool:
    """Whether the call made `y`. What shares memory with the caller's Tensors has to stay as it is."""
    owner = y.base if isinstance(y, View) else y
    return y.requires_grad and id(owner) not in given and _is_inner(owner.node, since)


def _is_inner(node: Any, since: int) -> bool:
    return node.time > since and bool(node.parents)


def _fold(outputs: list[Any], since: int) -> dict[int, Tensor]:
    """One node in place of all that made `outputs`. Returns their replacements, by id."""
    inner = [node for node in ancestors([y.node for y in outputs], since) if _is_inner(node, since)]
    inner.sort(key=lambda node: node.time)
    inputs: dict[Any, tuple[Node, Any]] = {}
    for node in inner:
        for i, parent in node.parents:
            value = node.args[i]
            if not _is_inner(parent, since):
                inputs[parent, id(value)] = parent, value
            elif value is not parent.out and not np.array_equal(value, parent.out, equal_nan=True):
                return {}  # changed by a write that was not recorded, so it can't be computed again
    place = {key: k for k, key in enumerate([*inputs, *inner])}
    steps = []
    for node in inner:
        sources = {i: place[p if p in place else (p, id(node.args[i]))] for i, p in node.parents}
        constants = [None if i in sources else arg for i, arg in enumerate(node.args)]
        op: Any = node.op
        op = op.forward if op.unfold else op  # an inner checkpoint's ops are simply recorded
        steps.append(Step(op, constants, node.kwargs, list(sources.items())))
    ends = [place[y.node] for y in outputs]

    def again(*values: Array) -> Array:
        results = list(values)
        for op, constants, kwargs, sources in steps:
            args = list(constants)
            for i, source in sources:
                args[i] = results[source]
            results.append(op(*args, **kwargs))
        return _pack([results[end] for end in ends])

    @switch("recording", True)
    @switch("thrifty", False)
    @switch("watcher", None)
    def unfold(node: Node) -> Node:
        return again(*[wrap(node.args[i], parent) for i, parent in node.parents]).node

    op = Primitive(again, name="checkpoint", unfold=unfold)
    parents, values = zip(*inputs.values(), strict=True)
    out = _pack([y.frozen() for y in outputs])
    packed = hold(out, Node(op, list(values), {}, out, list(enumerate(parents))))
    if len(outputs) == 1:
        return {id(outputs[0]): packed}
    parts = np.cumsum([0, *[y.size for y in outputs]])
    return {id(y): packed[parts[k] : parts[k + 1]].reshape(y.shape).astype(y.dtype) for k, y in enumerate(outputs)}


def _pack(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate([array.reshape(-1) for array in arrays])
