"""When a graph ends: each backward pass releases the one before, so a list of losses keeps no graphs."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from typing import NoReturn
from weakref import ref

from autograd import tensor as core
from autograd.engine import errors
from autograd.engine.cache import Cache
from autograd.graph import Node


class Gone(Cache):
    """The cache of a node that has no history any more. Going back through it raises, and gives the reason."""

    __slots__ = ("reason",)

    def __init__(self, reason: str) -> None:
        super().__init__((), True, None)
        self.reason = reason

    def recall(self, node: Node, keep: bool) -> NoReturn:
        raise RuntimeError(f"Cannot go back through this Tensor: {self.reason}.")


def is_gone(node: Node | None) -> bool:
    return node is not None and type(node.cache) is Gone


def cut_off(name: str, reason: str) -> Node:
    """A node for a Tensor that needs a gradient, but whose graph was left behind."""
    node = Node(core.Primitive(lambda: None, None, name=name), [], {}, None, {})
    node.cache = Gone(reason)
    return node


class _Latest(threading.local):
    results: Sequence[ref[Node]] = ()  # the held nodes that the last pass went through


_latest, _released = _Latest(), Gone(errors.RELEASED)


def finish_pass(root: Node, held: Collection[Node], retain: bool) -> None:
    """Release what this thread's last backward pass used, and this one did not.

    `held` are this pass's nodes that have a Tensor. Only such nodes keep a graph alive, so the rest need no visit.
    """
    root.notes["finished"] = bool(root.op.rules) and not retain  # float(t) is then for printing, and loses nothing
    earlier, results, was_retained = _latest.results, [], root.notes.get("retained")
    for node in held:
        if node.parents:
            node.notes["retained"] = retain or (node.notes.get("retained") and not was_retained)
            results.append(ref(node))
    _latest.results = results
    for reference in earlier:
        if (old := reference()) and old not in held and not old.notes["retained"]:
            old.cache, old.args, old.kwargs, old.out, old.parents = _released, [], {}, None, {}
