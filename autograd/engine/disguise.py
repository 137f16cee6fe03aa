"""Inside a transform, a function that was written for ndarrays is handed Tensors, and must not act otherwise.

So those Tensors answer type tests as the arrays that they replace would. And whatever they had to refuse
is remembered, since an `except` in the function may have swallowed it and gone another way.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

from autograd.engine import frames
from autograd.engine.modes import run_with
from autograd.graph import Array, Node

T = TypeVar("T")
E = TypeVar("E", bound=BaseException)


class Run:
    """One call of a function by a transform."""

    def __init__(self, start: int, has_plain_inputs: bool, is_adapted: bool = False) -> None:
        self.outer = run.get()
        self.is_adapted: bool = is_adapted or bool(self.outer and self.outer.is_adapted)
        self.has_buffers = False  # whether `adapt` has put a Tensor in the place of a new array
        self.at_end: Callable[[Callable[[Node], object]], None] | None = None  # told which nodes have served their turn
        self.unread = ""  # the last function whose source `adapt` could not read
        # Tensors made after this time stand for plain values.
        self.since: float = self.outer.since if self.outer else float("inf")
        if has_plain_inputs:
            self.since = min(self.since, start)
        self.refusal: BaseException | None = None
        self.refused_at = ""
        self.cuts: dict[Node, frames.Source] = {}  # whose numbers were taken out of the graph, and where

    def call(self, function: Callable[..., T], *args: object) -> T:
        """`function(*args)`. What Tensors had to refuse on the way is raised, whatever the function made of it."""
        try:
            result = run_with(run, self, function, *args)
        except Exception as error:
            if self.refusal is None:
                raise
            refusal(self.refusal)  # for the run outside this one
            if error is self.refusal:
                raise
            if error.__cause__ is self.refusal:  # NumPy hides our message about `array[i] = t` behind its own
                raise self.refusal.with_traceback(error.__traceback__) from None
            raise self.refusal from error
        if self.refusal:
            self.refusal.add_note(
                f"This came from {self.refused_at}. The function caught it, and went another way than on plain arrays."
            )
            raise refusal(self.refusal)
        return result


run: ContextVar[Run | None] = ContextVar("run", default=None)


def is_disguised(tensor: Array) -> bool:
    """Whether the user's code, run on plain values, would have an ndarray or a number here."""
    return tensor._stands_in or ((now := run.get()) is not None and tensor._storage.born > now.since)


_KEEPS_PYTHON = np.add, np.subtract, np.multiply, np.divide, np.negative


def is_python_number(x: Array) -> bool:
    """Whether the user's code, run on plain values, would have one of Python's own numbers here, and not NumPy's."""
    if type(x) in (bool, int, float, complex):
        return True
    stack = [x.node] if getattr(x, "node", None) and not x.shape else []
    while stack:
        node = stack[-1]
        if "is python" not in node.notes:
            others = [arg for i, arg in enumerate(node.args) if i not in node.parents]
            may_be = node.op.like in _KEEPS_PYTHON and all(type(arg) in (bool, int, float, complex) for arg in others)
            if may_be and (unknown := [each for each in node.parents.values() if "is python" not in each.notes]):
                stack += unknown
                continue
            node.notes["is python"] = may_be and all(each.notes["is python"] for each in node.parents.values())
        if stack.pop() is x.node:
            return x.node.notes["is python"]
    return False


def is_adapted() -> bool:
    """Inside `adapt`, a Tensor that needs no gradient may be a mere np.zeros, and must do all that an ndarray does."""
    return (now := run.get()) is not None and now.is_adapted


def refusal(error: E) -> E:
    """Note an error that plain arrays would not have raised."""
    if (now := run.get()) and now.refusal is None:
        now.refusal, now.refused_at = error, frames.describe_line()
    return error


def note_cut(tensor: Array) -> None:
    now = run.get()
    if now and tensor.node:
        line = frames.user_line()
        while now:
            now.cuts[tensor.node], now = line, now.outer
