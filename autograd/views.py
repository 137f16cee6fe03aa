"""Views: what slicing, transposing and reshaping return where NumPy would share memory.

A graph can't share memory with something writable, so a view remembers the steps that lead to it
from its base instead. It takes them again when the base has changed, and writes through them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import snapshots
from autograd.graph import Array, Node, mode, switch
from autograd.tensor import Tensor, wrap

Step = Callable[[Array], Array]  # takes an ndarray or a Tensor


class View(Tensor):
    __slots__ = ("base", "base_node", "base_version", "index", "is_writable", "places", "recorded", "steps")

    base: Tensor
    base_node: Node | None
    base_version: int
    index: Any  # set if this is just `base[index]`
    recorded: bool
    steps: Any  # (last step, earlier steps) or None

    def replay(self, array: Array) -> Array:
        steps, link = [], self.steps
        while link:
            step, link = link
            steps.append(step)
        for step in reversed(steps):
            array = step(array)
        return array

    def _window(self, array: np.ndarray) -> np.ndarray:
        """This view of an array that is laid out like the base."""
        window = self.replay(array)
        if window.size and not np.may_share_memory(window, array):
            raise ValueError(
                "This Tensor is a reshaped slice, and it or its base is written to. NumPy may or may not "
                "share their memory. Call .copy() on it to keep the two apart."
            )
        return window

    def __init__(self, of: Tensor, result: Tensor, step: Step, index: Any = None) -> None:
        """Tie `result`, which is `step(of)`, to the Tensor whose memory it would share."""
        self._start(result.peek(), result.node)
        self._exposed = True  # so that ops ask it for its value
        if type(of) is View:
            self.base, self.steps, self.index = of.base, (step, of.steps), None
            self.recorded = of.recorded and mode.recording
        else:
            self.base, self.steps, self.index, self.recorded = of, (step, None), index, mode.recording
        self.base_node, self.base_version = self.base.node, self.base.version
        self.places: Any = None  # of its elements in the flattened base, once they are needed

    def peek(self) -> Any:
        base = self.base
        if mode.tracer:
            base.peek()
        released = self.node and self.node.args is None and base.node and base.node.args is not None
        if base.version != self.base_version or base.is_exposed() or released:
            self._look_again(moved_on=base.node is not self.base_node or bool(released))
        return self._value

    def _look_again(self, moved_on: bool) -> None:
        base = self.base
        window = self._window(base.peek())
        if moved_on or mode.tracer or window.size >= base.size:  # a whole view shares the base's snapshot
            with switch("recording", self.recorded):
                fresh = self.replay(wrap(base.frozen(), base.node))
            self._value = fresh.frozen()
            if moved_on:
                self.base_node = base.node
                self.stand_for(fresh.node)
        else:
            self._value = snapshots.take(window) if base.is_exposed() else window
        self.base_version = base.version

    frozen = peek

    def owns_value(self) -> bool:
        return False

    @property
    def requires_grad(self) -> bool:
        self.peek()
        return self.node is not None

    @requires_grad.setter
    def requires_grad(self, needed: bool) -> None:
        if needed != self.requires_grad:
            raise ValueError("A view follows its base. Make a Tensor of its own: Tensor(t.detach(), requires_grad).")

    @property
    def data(self) -> Any:
        return self.replay(self.base.data) if mode.tracer else self._data()

    @data.setter
    def data(self, data: Any) -> None:
        Tensor.data.fset(self, data)  # type: ignore[attr-defined]

    def _data(self) -> np.ndarray:
        try:
            return self._window(self.base.data)
        except ValueError:
            window = np.array(self.peek())
            window.flags.writeable = False
            return window

    def is_wide(self) -> bool:
        """Whether it covers so much of its base that a part of it is best reached through the base."""
        return self.recorded and self.size * 8 > self.base.size > 1

    def locate(self, index: Any, writing: bool = False) -> Any:
        """The index into the base that picks the same elements as `self[index]`."""
        base = self.base
        if self.places is None:
            self.is_writable = self._window(np.empty_like(base.peek())).flags.writeable
            self.places = np.asarray(self.replay(np.arange(base.size).reshape(base.shape)))
        if writing and not self.is_writable:
            raise ValueError("This view is read-only, as it is in NumPy. Write to a .copy() of it.")
        return np.unravel_index(self.places[index], base.shape) if base.shape else ...

    def let_go(self) -> None:
        """Stop holding the base's memory, so that the base can be written in place."""
        self._value, self.base_version = snapshots.blank(self.shape, self.dtype), -1

    def overwrite(self, value: Any, node: Node | None) -> None:
        base, new = self.base, wrap(value, node)
        if self.index is not None:
            base[self.index] = new
        else:
            base[self.locate(..., writing=True)] = new if base.shape else new.reshape(())

    def __reduce__(self) -> tuple[Any, ...]:
        build, (_, *state) = super().__reduce__()
        return build, (Tensor, *state)


View.__name__ = "Tensor"  # to users it is one
