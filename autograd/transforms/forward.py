"""Forward mode, for the ops that need no backward pass to be turned round.

An elementwise rule multiplies by a slope, which works in either direction. A linear op is its own derivative.
"""

import operator
from collections.abc import Sequence

import numpy as np

from autograd.engine.cache import values_of
from autograd.engine.inputs import as_tensor
from autograd.engine.masks import has_nan
from autograd.engine.observers import is_ordinary
from autograd.engine.snapshots import blank
from autograd.engine.sums import dtype_for_sum
from autograd.graph import Array, Node
from autograd.ops.batching import Call, batched
from autograd.transforms.tape import Tape

# Linear in all their operands together, and linear in each while the others stay as they are.
SUMS = {np.sum, np.mean, np.cumsum}
LINEAR = SUMS | {
    np.reshape,
    np.transpose,
    np.broadcast_to,
    np.concatenate,
    np.stack,
    operator.getitem,
    operator.setitem,
}
PRODUCTS = {np.matmul, np.dot, np.einsum}


@np.errstate(all="ignore")
def pushed(tape: Tape, tangents: Sequence[Array], rows: tuple[int, ...] = ()) -> list[Array] | None:
    """The outputs' tangents, given the inputs'. Each may have a first axis of `rows`. None if there is no short cut."""
    order = sorted(tape.graph.difference(tape.nodes), key=operator.attrgetter("time"))
    if tape.between is not None or not all(map(_is_easy, order)) or any(x.dtype.kind != "f" for x in tangents):
        return None
    found, is_traced = dict(zip(tape.nodes, tangents, strict=True)), not is_ordinary()
    last_use: dict = {parent: node for node in order for parent in node.parents.values()}
    last_use |= {y.node: None for y in tape.outputs}
    for node in order:
        given, (out, args) = {i: found[parent] for i, parent in node.parents.items()}, values_of(node)
        if is_traced:
            given, out, args = {i: as_tensor(x) for i, x in given.items()}, as_tensor(out), [*map(as_tensor, args)]
        tangent = (_times_slopes if node.op.elementwise else _through_op)(node, given, out, args, rows)
        if tangent is None:
            return None
        found[node] = tangent if tangent.dtype is out.dtype else tangent.astype(out.dtype)
        for parent in node.parents.values():
            if last_use[parent] is node:
                found.pop(parent, None)
    results = [found[y.node] if y.node else np.zeros(rows + y.shape, y.dtype) for y in tape.outputs]
    # A NaN may be a tangent of 0 that met an infinite slope. Only a sweep keeps track of what is used.
    return None if any(map(has_nan, results)) else results


def _is_easy(node: Node) -> bool:
    op = node.op
    return (op.elementwise or op.like in LINEAR or op.like in PRODUCTS) and op.is_plain and node.out.dtype.kind == "f"


def _times_slopes(node: Node, given: dict[int, Array], out: Array, args: Array, rows: tuple[int, ...]) -> Array:
    total, shape = None, rows + out.shape
    for i, x in given.items():
        if rows and x.ndim <= out.ndim:  # broadcasting counts axes from the right
            x = x.reshape(*rows, *[1] * (len(shape) - x.ndim), *x.shape[1:])
        for _, part in node.op.pull(x, out, args, node.kwargs, [i]):
            total = part if total is None else total + part
    if total is None:
        return blank(shape, out.dtype)
    return total if total.shape == shape else np.broadcast_to(total, shape)


def _through_op(node: Node, given: dict[int, Array], out: Array, args: Array, rows: tuple[int, ...]) -> Array:
    op, total = node.op, None
    if op.like in SUMS and (wide := dtype_for_sum(out.dtype, args[0].size)):
        given = {0: given[0].astype(wide)}
    if op.like in LINEAR:  # a constant operand has a tangent of 0
        count = 1 if op.like is operator.getitem else 2 if op.like is operator.setitem else len(args)
        args = [blank(np.shape(x), out.dtype) if i < count and i not in given else x for i, x in enumerate(args)]
    for group in [given] if op.like in LINEAR else [{i: x} for i, x in given.items()]:
        call: Call | None = Call(op, [group.get(i, x) for i, x in enumerate(args)], node.kwargs)
        if call and rows:
            call = batched(call, [i in group for i in range(len(args))], *rows)
        if not call:
            return None
        part = call.op(*call.args, **call.kwargs)
        total = part if total is None else total + part
    return total
