"""Copy-on-write: a Tensor and any number of graphs share one array, and no write reaches a graph."""

from __future__ import annotations

from collections.abc import Callable
from threading import RLock
from typing import TYPE_CHECKING, TypeVar

from numpy import ndarray, subtract

from autograd.engine.conjugates import conj
from autograd.engine.ownership import claim, is_sole_owner
from autograd.engine.snapshots import has_snapshot, snapshot, writable_copy
from autograd.graph import Array, Node, clock

if TYPE_CHECKING:
    from autograd.tensor import Tensor

T = TypeVar("T")

_lock = RLock()  # threads may share a Tensor


class Storage:
    """A Tensor's numbers and its gradient.

    The array is shared freely, since an update replaces it and leaves the old one alone. The exception
    is `.data`, which lends out an array that no graph has. Until the user lets it go, graphs get snapshots.
    """

    __slots__ = ("born", "grad", "is_lent", "value", "written")

    def __init__(self, value: Array) -> None:
        self.value = value
        self.is_lent = False
        self.grad: Array = None
        self.born = next(clock)
        self.written = 0  # when the numbers may last have changed, so that views know when to look again

    def read(self, keep: object = True) -> Array:
        """The numbers, never to be written to. Without `keep`, use them at once: a later write may show."""
        value = self.value  # taken first, so that a thread that is lending it out sees our reference
        if not (self.is_lent and keep):
            return value
        del value
        with _lock:
            if is_sole_owner(self, "value", getattr) and not has_snapshot(self.value):  # the user has let it go
                self.is_lent, self.written = False, next(clock)
            return snapshot(self.value) if self.is_lent else self.value

    def lend(self) -> Array:
        """The numbers, for the user to write to."""
        with _lock:
            if not self.is_lent:
                self.is_lent, self.written = True, next(clock)
                if not is_sole_owner(self, "value", getattr):
                    self.value = writable_copy(self.value)
            return self.value

    def write(self, value: Array, made_by: Node | None = None) -> None:
        """Take on new numbers. Whoever holds `.data` sees them."""
        if self.is_lent and not is_sole_owner(self, "value", getattr):
            self.value[...] = value
        else:
            self.value, self.is_lent = value, False
        self.written = made_by.time if made_by else next(clock)

    def subtract(self, step: Array) -> None:
        """`.data -= step`, where `step` is a new array. It takes the result, which saves copying the old numbers."""
        value = self.value
        if (
            type(step) is ndarray
            and step.strides == value.strides
            and step.size == value.size
            and step.dtype is value.dtype
            and not self.is_lent
            and type(self) is Storage
        ):
            self.value = subtract(value, step, step) if step.size > 1 else value - step  # one number is slow in place
            self.written = next(clock)
        else:
            del value  # drop our reference, or `lend` sees a shared array and copies it
            data = self.lend()
            data -= step

    def is_private(self) -> bool:
        """Whether an op may write over the array, since no graph, view or user holds it."""
        return not self.is_lent and is_sole_owner(self, "value", getattr)

    def reveal(self, convert: Callable[[Array], T], how: str) -> T:
        """Hand the numbers to Python, as `t.item()` and `if t:` do."""
        return convert(self.read(keep=False))

    def refresh(self) -> None:
        """Catch up with whatever the numbers depend on. Only a view has anything to do."""


def accumulate(found: dict[Node, Array], storage_of: Callable[[Tensor], Storage]) -> None:
    """Add each gradient to the `.grad` of its node's Tensor."""
    with _lock:
        for node in found:
            if (tensor := node.tensor()) is not None:
                storage = storage_of(tensor)
                if storage.value.dtype.kind == "c":
                    found[node] = conj(found[node])
                if storage.grad is not None:
                    found[node] = storage.grad + found[node]
                storage.grad = claim(found, node)
