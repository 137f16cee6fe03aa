"""`Graph`: a read-only view of what was recorded, for code that studies a computation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from autograd.backward import gradients, on_arrays
from autograd.engine.blocks import Block, running
from autograd.engine.cache import replay
from autograd.engine.conjugates import conj
from autograd.engine.snapshots import read_only
from autograd.graph import Array, Node, Options, ancestors
from autograd.tensor import Primitive, Tensor


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    """One recorded step, `out = op(*args, **kwargs)`. A leaf has no `parents`, no `args` and no `out`."""

    op: Primitive  # `op.like` is the NumPy function that it computes, such as np.sum
    args: list[Array]
    kwargs: Options
    out: Array
    parents: dict[int, Operation]  # by position, for the arguments that need a gradient
    blocks: list[Block]  # those that were running, outermost first
    number: int  # its place in the graph's list


class Graph:
    """All that `tensor` was made from. `operations` lists it, oldest first."""

    def __init__(self, tensor: Tensor | Node) -> None:
        root = tensor if isinstance(tensor, Node) else tensor.requires_grad and tensor.node
        self._of: dict[Node, Operation] = {}
        for node, (out, args) in replay(ancestors([root]) if root else ()):
            parents = {i: self._of[parent] for i, parent in node.parents.items()}
            values = [read_only(arg) for arg in args], node.kwargs, read_only(out)
            self._of[node] = Operation(node.op, *values, parents, running(node.scope), len(self._of))
        self.operations = list(self._of.values())

    def find(self, tensor: object) -> Operation | None:
        """The operation that made a Tensor, if it is in this graph."""
        node = tensor.node if isinstance(tensor, Tensor) else tensor
        return self._of.get(node) if isinstance(node, Node) else None

    def gradients(self, seeds: Mapping[Operation, Array]) -> dict[Operation, Array]:
        """The gradient of each operation that is reached from these. It changes no `.grad`."""
        nodes: list[Node] = []  # new ones, since a later backward pass may have released the originals
        for x in self.operations:
            nodes.append(Node(x.op, x.args, x.kwargs, x.out, {i: nodes[y.number] for i, y in x.parents.items()}))
        found = gradients({nodes[each.number]: conj(g) for each, g in seeds.items()}, on_arrays, bool)
        return {each: conj(found[node]) for each, node in zip(self.operations, nodes, strict=True) if node in found}
