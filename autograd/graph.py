"""The graph: what a forward pass leaves behind for the backward pass to read."""

from __future__ import annotations

import inspect
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ContextDecorator
from typing import TYPE_CHECKING, Any
from weakref import ref

if TYPE_CHECKING:
    from autograd.tensor import Primitive, Tensor

# An ndarray or a Tensor. Rules are written once and are handed either.
Array = Any


class Mode(threading.local):
    """The switches of the current thread."""

    recording = True
    thrifty = True  # an op may forget a large operand that its rules never read
    scope: Any = None  # the Blocks that are running: (weak reference to the innermost, its scope)
    tracer: Any = None  # takes over every op, and every look at a Tensor's numbers
    watcher: Any = None  # is told of every op and of every backward pass
    last_root: ref[Node] | None = None

    def __init__(self) -> None:
        self.earlier: list[tuple[switch, Any]] = []  # what each open switch will put back


mode = Mode()


class switch(ContextDecorator):
    """Set one of this thread's switches for the length of a block, or of a call."""

    def __init__(self, name: str, value: Any) -> None:
        self.name, self.value = name, value

    def __enter__(self) -> None:
        mode.earlier.append((self, getattr(mode, self.name)))
        setattr(mode, self.name, self.value)

    def __exit__(self, *error: object) -> None:
        earlier, last = mode.earlier, -1
        while earlier[last][0] is not self:  # a suspended generator may still be inside a later block
            last -= 1
        setattr(mode, self.name, earlier.pop(last)[1])

    def __call__(self, function: Any) -> Any:
        if inspect.isgeneratorfunction(function):
            raise TypeError("A generator's body runs after the call has ended. Put `with no_grad():` around its ops.")
        return super().__call__(function)


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record nothing, in a `with` block or a decorated function."""
    pause = switch("recording", False)
    return pause if function is None else pause(function)


class Block:
    """A callable whose ops are drawn in one box. Subclasses define `forward`."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x).")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        outer = mode.scope
        mode.scope = (ref(self), outer)
        try:
            return self.forward(*args, **kwargs)
        finally:
            mode.scope = outer


clock = itertools.count()


class Node:
    """One step of a forward pass: `out = op(*args, **kwargs)`. A leaf has no op.

    A node points only at older nodes, and weakly at its Tensor, so a graph has no cycles.
    """

    __slots__ = (
        "__weakref__",
        "args",
        "holder",
        "kwargs",
        "names",
        "op",
        "out",
        "parents",
        "retained",
        "scope",
        "time",
    )

    holder: ref[Tensor]

    def __init__(
        self,
        op: Primitive | None = None,
        args: Sequence[Any] | None = (),
        kwargs: Any = None,
        out: Any = None,
        parents: Sequence[tuple[int, Node]] = (),
        names: dict[Any, str] | None = None,
    ) -> None:
        self.op = op
        self.args: Any = args  # None once the node has been released
        self.kwargs = kwargs
        self.out = out
        self.parents = parents  # (position, node) for each argument that needs a gradient
        self.names = names  # given by the user: to an argument by position, to `out` under None
        self.retained = False
        self.scope = mode.scope
        self.time = next(clock)


def ancestors(roots: Iterable[Node], since: int = 0) -> set[Node]:
    """The roots and all that they were made from, not looking behind nodes older than `since`."""
    found = set(roots)
    stack = list(found)
    while stack:
        node = stack.pop()
        if node.time >= since:
            for _, parent in node.parents:
                if parent not in found:
                    found.add(parent)
                    stack.append(parent)
    return found


def release_previous_graph(root: Node, retain: bool) -> None:
    """Free what the last backward pass used and this one, from `root`, does not share."""
    previous = mode.last_root and mode.last_root()
    mode.last_root = ref(root)
    if retain or root.retained:
        for node in ancestors([root]):
            node.retained = retain
    if previous and previous is not root:  # in the usual loop it is gone already
        shared, stack = ancestors([root]), [previous]
        while stack:
            node = stack.pop()
            if node.parents and node not in shared and not node.retained:
                for _, parent in node.parents:
                    stack.append(parent)
                node.args, node.kwargs, node.out, node.parents = None, None, None, ()
