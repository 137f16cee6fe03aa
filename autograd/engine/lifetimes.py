"""When a graph ends: each backward pass releases the one before, so a list of losses keeps no graphs."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NoReturn
from weakref import ref

from autograd import tensor as core
from autograd.engine import errors
from autograd.engine.cache import Cache
from autograd.graph import Node, ancestors, nobody


class Gone(Cache):
    """The cache of a node that has no history any more. Going back through it raises, and gives the reason."""

    __slots__ = ("reason",)

    def __init__(self, reason: str) -> None:
        super().__init__((), True, None)
        self.reason = reason

    def recall(self, node: Node) -> NoReturn:
        raise RuntimeError(f"Cannot go back through this Tensor: {self.reason}.")


def is_gone(node: Node | None) -> bool:
    return node is not None and type(node.cache) is Gone


def cut_off(name: str, reason: str) -> Node:
    """A node for a Tensor that needs a gradient, but whose graph was left behind."""
    node = Node(core.Primitive(lambda: None, None, name=name), [], {}, None, {})
    node.cache = Gone(reason)
    return node


class _Latest(threading.local):
    root: Callable[[], Node | None] = staticmethod(nobody)


_latest, _released = _Latest(), Gone(errors.RELEASED)


def finish_pass(root: Node, retain: bool) -> None:
    """Release what this thread's last backward pass used and the one from `root` does not share."""
    previous, _latest.root = _latest.root(), ref(root)
    root.notes["finished"] = bool(root.op.rules)
    if retain or root.notes.get("retained"):
        for node in ancestors([root]):
            node.notes["retained"] = retain
    if previous and previous is not root:  # in the usual loop it is gone already
        shared, stack = ancestors([root]), [previous]
        while stack:
            node = stack.pop()
            if node.parents and node not in shared and not node.notes.get("retained"):
                stack += node.parents.values()
                node.cache, node.args, node.kwargs, node.out, node.parents = _released, [], {}, None, {}
