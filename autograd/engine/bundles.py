"""Ops with several outputs. One node holds them all, and each gets a node of its own that picks it out."""

import operator
from collections.abc import Callable
from typing import Unpack

import numpy as np

from autograd.engine import cache
from autograd.engine.inputs import as_tensor
from autograd.engine.snapshots import blank
from autograd.engine.sums import Patch, Pile
from autograd.engine.traits import Traits
from autograd.graph import Array, Node
from autograd.tensor import Primitive, Rule, Tensor, wrap


class Bundle(tuple):
    """An op's outputs, or their gradients. Where one array is expected, it passes for all their elements in a row."""

    ndim = 1
    size = property(lambda self: sum(part.size for part in self))
    shape = property(lambda self: (self.size,))
    dtype = property(lambda self: self[-1].dtype)

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        return np.concatenate(self, axis=None)


class OneOf(Patch):
    """The gradient of a bundle that is `g` for one output, and zero for the others."""

    def __init__(self, g: Array, index: int, outputs: Bundle) -> None:
        self.values, self.index, self.outputs = g, index, outputs

    def merge(self, pile: Pile) -> Bundle:
        sent: dict[int, Array] = {}
        for patch in pile.patches:
            assert isinstance(patch, OneOf)
            sent[patch.index] = sent[patch.index] + patch.values if patch.index in sent else patch.values
        return Bundle(sent.get(i, blank(out.shape, out.dtype)) for i, out in enumerate(self.outputs))


pick = Primitive(
    lambda outputs, index, blanks=None: outputs[index],
    lambda g, out, outputs, index, blanks: OneOf(g, index, blanks),
    name="pick",
    like=operator.itemgetter,
    moves=True,
)


def several(forward: Callable[..., tuple], *rules: Rule, **traits: Unpack[Traits]) -> Primitive:
    """An op whose `forward` returns a tuple. Its rules get tuples for `g` and `out`."""
    op = Primitive(forward, *rules, **traits)
    op.forward, op.wrap = lambda *args, **kwargs: Bundle(forward(*args, **kwargs)), _wrap_each
    return op


def _wrap_each(outputs: Bundle, node: Node | None = None) -> tuple[Tensor, ...]:
    outputs = Bundle(x.storage.read() if isinstance(x, Tensor) else x for x in outputs)
    if node is None:
        return tuple(map(as_tensor, outputs))
    tensors, blanks = [], cache.blank_like(outputs)
    for i, out in enumerate(outputs):
        picked = Node(pick, [outputs], {"index": i, "blanks": blanks}, out, {0: node})
        if node.cache:
            cache.trim(picked, None, small=0)
        tensors.append(wrap(out, picked if out.dtype.kind in "fc" else None))
    return tuple(tensors)


def nodes_of(result: object) -> list[Node]:
    """The nodes that a call of an op has left: its own, and then one for each output if it has several."""
    if type(result) is not tuple:
        return [result.node] if isinstance(result, Tensor) and result.node else []
    nodes = [x.node for x in result if isinstance(x, Tensor) and x.node]
    return nodes and [nodes[0].parents[0], *nodes]
