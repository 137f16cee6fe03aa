"""Views: what slicing, transposing and reshaping return where NumPy would share memory.

A graph can't share memory with something writable, so a view remembers the steps that lead to it
from its base instead. It takes them again when the base has changed, and writes through them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TypeVar
from weakref import ref

import numpy as np

from autograd.engine.dispatch import FUNCTIONS, implements
from autograd.engine.lifetimes import is_gone
from autograd.engine.modes import run_with
from autograd.engine.snapshots import blank, snapshot
from autograd.engine.storage import Storage
from autograd.graph import Array, Node, clock, recording
from autograd.tensor import Tensor, attach, wrap

T = TypeVar("T")
LONGEST_REPLAY = 4  # steps; a view further from its base is read from it by position, in one op


class Path:
    """The last step to a view, and the path to what that step was taken from. The base's own path has no step."""

    __slots__ = ("before", "length", "part", "places", "step")

    def __init__(self, step: Callable[[Array], Array], before: Path | None, part: str) -> None:
        self.step, self.before = step, before
        self.part: str = part or (before.part if before else "")  # "real" or "imag", if it shows only that
        self.length: int = before.length + 1 if before else 1
        self.places: np.ndarray | None = None

    def follow(self, array: Array) -> Array:
        """Take the steps from an ndarray or a Tensor."""
        for path in self._links(lambda path: True):
            array = path.step(array)
        return array

    def locate(self, base: np.ndarray) -> np.ndarray:
        """The same view of an array that is laid out like `base`, and holds each element's flat position."""
        for path in self._links(lambda path: path.places is None):
            if path.before:
                source = path.before.places
            else:
                source = np.empty_like(base, np.intp)
                source[...] = np.arange(base.size).reshape(base.shape)
            path.places = source if path.step is np.imag else _shared(path.step(source), source)
        return self.places  # type: ignore[return-value]

    def _links(self, is_wanted: Callable[[Path], bool]) -> list[Path]:
        links: list[Path] = []
        path: Path | None = self
        while path and is_wanted(path):
            links.append(path)
            path = path.before
        return links[::-1]


def _shared(window: Array, array: Array) -> np.ndarray:
    if window.size and not np.may_share_memory(window, array):
        raise ValueError(
            "This Tensor is a reshaped slice, and it or its base is written to. NumPy may or may not "
            "share their memory. Call .copy() on it to keep the two apart."
        )
    return window


class View(Storage):
    """The storage of a view: a copy of its part of the base, which it keeps up to date."""

    __slots__ = ("base", "base_node", "index", "is_recorded", "owner", "path", "seen")

    def __init__(
        self, owner: Tensor, of: Tensor, step: Callable[[Array], Array], index: tuple | None, part: str
    ) -> None:
        super().__init__(owner._storage.read())
        source = of.storage
        self.owner = ref(owner)
        self.base: Tensor = of
        self.path, self.index, self.is_recorded = Path(step, None, part), index, bool(recording.get())
        if isinstance(source, View):
            self.base, self.path, self.index = source.base, Path(step, source.path, part), None
            self.is_recorded &= source.is_recorded
            source = self.base.storage
        self.base_node, self.seen = self.base.node, source.written

    def read(self, keep: object = True) -> Array:
        self.refresh()
        return self.value

    def refresh(self) -> None:
        base, owner = self.base.storage, self.owner()
        lost_graph = owner is not None and is_gone(owner.node) and not is_gone(self.base.node)
        if base.written == self.seen and not base.is_lent and not lost_graph:
            return
        has_new_node = self.base.node is not self.base_node or lost_graph
        if base.is_lent and not has_new_node and self.value.size < base.value.size:
            self.value = snapshot(self.window(base.value))  # copy only the part that we show
        else:
            fresh = self.take_again()
            self.value = fresh.storage.read()
            if has_new_node and owner is not None:
                attach(owner, fresh.node)
        self.base_node, self.seen = self.base.node, base.written
        self.written = 0 if has_new_node else next(clock)

    def take_again(self) -> Tensor:
        """This view of the base as it is now."""
        base = wrap(self.base.storage.read(), self.base.node) if self.base.storage.is_lent else self.base
        if self.path.length > LONGEST_REPLAY and self.value.ndim and not self.path.part:
            return run_with(recording, self.is_recorded, base.__getitem__, self.locate(...))
        self.window(base.storage.read(keep=False))
        return run_with(recording, self.is_recorded, self.path.follow, base)

    def window(self, array: np.ndarray) -> np.ndarray:
        """This view of an array that is laid out like the base."""
        return _shared(self.path.follow(array), array)

    def locate(self, index: object, writing: bool = False) -> object:
        """The index into the base that picks the same elements as `view[index]`."""
        places = self.path.locate(self.base.storage.read(keep=False))
        if writing and not places.flags.writeable:
            raise ValueError("This view is read-only, as it is in NumPy. Write to a .copy() of it.")
        return np.unravel_index(places[index], self.base.shape) if self.base.shape else ...  # type: ignore[call-overload]

    def lend(self) -> Array:
        data = self.base.data
        if isinstance(data, Tensor):
            return self.path.follow(data)
        try:
            return self.window(data)
        except ValueError:
            window = np.array(self.read())
            window.flags.writeable = False
            return window

    def write(self, value: Array, made_by: Node | None = None) -> None:
        base, new = self.base, wrap(value, made_by)
        if self.index is not None:
            base[self.index] = new
            return
        places = self.locate(..., writing=True)
        if part := self.path.part:
            old = base[places]
            new = FUNCTIONS["complex"](*((new, old.imag) if part == "real" else (old.real, new)))
        base[places] = new if base.shape else new.reshape(())

    def reveal(self, convert: Callable[[Array], T], how: str) -> T:
        return wrap(self.read()).storage.reveal(convert, how)

    def is_private(self) -> bool:
        return False

    def is_wide(self) -> bool:
        """Whether it covers so much of its base that a part of it is best reached through the base."""
        return self.is_recorded and not self.path.part and self.value.size * 8 > self.base.size > 1

    def let_go(self) -> None:
        """Stop holding the base's memory, so that the base can be written in place."""
        self.value, self.seen = blank(self.value.shape, self.value.dtype), -1


def view(
    of: Tensor, result: Tensor, step: Callable[[Array], Array], index: tuple | None = None, part: str = ""
) -> Tensor:
    """Tie `result`, a new Tensor that is `step(of)`, to the Tensor whose memory it would share."""
    if not is_scalar(of):
        result._storage = View(result, of, step, index, part)
    return result


@implements("is scalar")
def is_scalar(x: Tensor) -> bool:
    """Whether NumPy would have an immutable scalar here, and not a 0-d array."""
    if x.shape or isinstance(x.storage, View):
        return False
    if x.node and not x.node.notes.get("is input"):
        return not x.is_leaf and x.node.op.like is not operator.setitem
    return isinstance(x.storage.read(keep=False), np.generic)


def base_of(tensor: Tensor) -> Tensor:
    storage = tensor.storage
    return storage.base if isinstance(storage, View) else tensor


def overwrite(target: Tensor, value: Array, node: Node | None) -> None:
    """Make `target` hold `value`, made by `node`. A view passes the write on to its base."""
    storage = target.storage
    is_view = isinstance(storage, View)
    storage.write(value, node if is_view or node is not target.node else None)
    if node is not target.node and not is_view:
        attach(target, node)
