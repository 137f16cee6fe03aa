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
# no_grad() sets this one to an object that tests false for as long as its block is running.
recording: ContextVar[object] = ContextVar("recording", default=True)


class Layers(threading.local):
    running: Scope = None  # only for pictures, which draw a box round the ops of each layer


layers = Layers()


class Node:
    """One step of the forward pass: `out = op(*args, **kwargs)`, all as plain NumPy values.

    A node points at older nodes, and only weakly at its Tensor. So a graph has no cycles, and
    Python frees it as soon as you drop its result.
    """

    __slots__ = ("__weakref__", "args", "cache", "kwargs", "notes", "op", "out", "parents", "scope", "tensor", "time")

    def __init__(self, op: Primitive, args: list[Array], kwargs: Options, out: Array, parents: dict[int, Node]) -> None:
        self.op, self.args, self.kwargs, self.out = op, args, kwargs, out
        self.parents = parents  # position -> node, for each argument that needs a gradient
        self.time = next(clock)  # so a node is always newer than its parents
        self.tensor: Callable[[], Tensor | None] = nobody  # call it to get the Tensor whose .grad this node fills
        self.cache: Cache | None = None  # if large arrays were dropped to save memory, this supplies them again
        self.scope = layers.running  # the layers that it was made inside
        self.notes: Options = {}  # for features to write on, such as the name that a picture shows


def nobody() -> None:
    """In place of a weak reference, for a node that has no Tensor."""


def disowned() -> None:
    """The same, once its Tensor has been written to. `wrap` gives it no other: its gradient is out of date."""


def ancestors(roots: Iterable[Node], since: int = 0) -> set[Node]:
    """The roots and all that they were made from, back to `since`: a `clock` reading, such as when `grad` began."""
    found, queue = set(), list(roots)
    for node in queue:  # which grows on the way
        if node not in found:
            found.add(node)
            if node.time >= since:
                queue += node.parents.values()
    return found
