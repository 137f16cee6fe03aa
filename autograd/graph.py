"""The graph: what a forward pass leaves behind for the backward pass to read."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autograd.engine.blocks import Scope
    from autograd.engine.cache import Cache
    from autograd.tensor import Primitive, Tensor

Array = Any  # an ndarray or a Tensor: a rule is written once, and is handed either
Options = dict[str, Any]  # an op's keyword arguments, such as axis=0

clock = itertools.count()  # next(clock) is a number larger than any that it gave before

# A ContextVar is a global variable of which each thread and each asyncio task has its own copy.
# This one says whether ops record nodes. no_grad() sets it to an object that tests false only while
# its block is running. A task started inside the block copies the value, and False would stay for good.
recording: ContextVar[object] = ContextVar("recording", default=True)


class Layers(threading.local):
    """The network's layers, such as Linear, that this thread is inside. Pictures draw a box round the ops of each."""

    running: Scope = None


layers = Layers()


class Node:
    """One step of the forward pass: `out = op(*args, **kwargs)`, all as plain NumPy values.

    A node points at older nodes, and only weakly at its Tensor. So a graph has no cycles, and
    Python frees it as soon as you drop its result.
    """

    # With __weakref__, one backward pass can find the graph of the one before, without keeping it alive.
    __slots__ = ("__weakref__", "args", "cache", "kwargs", "notes", "op", "out", "parents", "scope", "tensor", "time")

    def __init__(self, op: Primitive, args: list[Array], kwargs: Options, out: Array, parents: dict[int, Node]) -> None:
        self.op, self.args, self.kwargs, self.out = op, args, kwargs, out
        self.parents = parents  # position -> node, for each argument that needs a gradient
        self.time = next(clock)  # so a node is always newer than its parents
        self.tensor: Callable[[], Tensor | None] = no_tensor_yet  # returns the Tensor whose .grad this node fills
        self.cache: Cache | None = None  # if large arrays were dropped to save memory, this supplies them again
        self.scope = layers.running  # the layers that it was made inside
        self.notes: Options = {}  # for features to write on, such as the name that a picture shows


def no_tensor_yet() -> None:
    """`node.tensor` until a Tensor is made for the node. It then becomes a weak reference to that."""


def tensor_moved_on() -> None:
    """`node.tensor` after `t[i] = v` has given t a new node. The old node must never fill a `.grad` again."""


def ancestors(roots: Iterable[Node], since: int = 0) -> set[Node]:
    """The roots and all that they were made from. A node older than `since` is included, but not its parents.

    `grad(f)`, which turns a function into its gradient, uses that to skip all that happened before f was called.
    """
    found, queue = set(), list(roots)
    for node in queue:  # which grows on the way
        if node not in found:
            found.add(node)
            if node.time >= since:
                queue += node.parents.values()
    return found
