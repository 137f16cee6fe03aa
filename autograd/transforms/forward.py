"""Forward mode, for the ops that need no backward pass to be turned round.

An elementwise rule multiplies by a slope, which works in either direction. A linear op is its own derivative.
"""

import operator
from collections.abc import Sequence

import numpy as np

from autograd.engine.cache import values_of
from autograd.engine.inputs import as_tensor
from autograd.engine.observers import is_ordinary
from autograd.engine.snapshots import blank
from autograd.graph import Array, Node
from autograd.ops.batching import Call, batched
from autograd.transforms.tape import Tape

# Linear in all their operands together, and linear in each while the others stay as they are.
LINEAR = {np.sum, np.mean, np.cumsum, np.reshape, np.transpose, np.broadcast_to, np.concatenate, np.stack}
LINEAR |= {operator.getitem, operator.setitem}
PRODUCTS = {np.matmul, np.dot, np.einsum}


def pushed(tape: Tape, tangents: Sequence[Array], size: int) -> list[Array] | None:
    """The outputs' tangents, given `size` for each input along a first axis. None if there is no such short cut."""
    if tape.is_open or tape.between is not None or not all(map(_is_easy, tape.graph - tape.nodes.keys())):
        return None
    found = dict(zip(tape.nodes, tangents, strict=True))
    order = sorted(tape.graph - tape.nodes.keys(), key=operator.attrgetter("time"))
    last_use: dict = {parent: node for node in order for parent in node.parents.values()}
    last_use |= dict.fromkeys(y.node for y in tape.outputs)
    with np.errstate(all="ignore"):
        for node in order:
            given = {i: found[parent] for i, parent in node.parents.items()}
            if (tangent := _through(node, given, size)) is None:
                return None
            found[node] = tangent if tangent.dtype is node.out.dtype else tangent.astype(node.out.dtype)
            for parent in node.parents.values():
                if last_use[parent] is node:
                    found.pop(parent, None)
    results = [found[y.node] if y.node else np.zeros((size, *y.shape), y.dtype) for y in tape.outputs]
    # A NaN may be a tangent of 0 that met an infinite slope. Only a sweep keeps track of what is used.
    return None if any(np.count_nonzero(np.isnan(y)) for y in results) else results


def _is_easy(node: Node) -> bool:
    op = node.op
    is_known = op.elementwise or op.like in LINEAR or op.like in PRODUCTS
    return (
        is_known
        and op.is_plain
        and all(x.dtype.kind == "f" for x in (node.out, *map(node.args.__getitem__, node.parents)))
    )


def _through(node: Node, given: dict[int, Array], size: int) -> Array:
    op, (out, args) = node.op, values_of(node)
    if not is_ordinary():
        given, out, args = {i: as_tensor(x) for i, x in given.items()}, as_tensor(out), [*map(as_tensor, args)]
    if op.elementwise:
        total = None
        for i, x in given.items():
            x = x if x.ndim > out.ndim else x.reshape(size, *[1] * (out.ndim + 1 - x.ndim), *x.shape[1:])
            for _, part in op.pull(x, out, args, node.kwargs, [i]):
                total = part if total is None else total + part
        if total is None:
            return blank((size, *out.shape), out.dtype)
        return total if total.shape[1:] == out.shape else np.broadcast_to(total, (size, *out.shape))
    if op.like in LINEAR:  # a constant operand has a tangent of 0
        count = 1 if op.like is operator.getitem else 2 if op.like is operator.setitem else len(args)
        args = [blank(np.shape(x), out.dtype) if i < count else x for i, x in enumerate(args)]
    total = None
    for group in [given] if op.like in LINEAR else [{i: x} for i, x in given.items()]:
        marks = [i in group for i in range(len(args))]
        if not (call := batched(Call(op, [group.get(i, x) for i, x in enumerate(args)], node.kwargs), marks, size)):
            return None
        part = call.op(*call.args, **call.kwargs)
        total = part if total is None else total + part
    return total
