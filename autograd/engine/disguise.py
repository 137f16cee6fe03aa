"""Inside a transform, a function that was written for ndarrays is handed Tensors, and must not act otherwise.

So those Tensors answer type tests as the arrays that they replace would. And whatever they had to refuse
is remembered, since an `except` in the function may have swallowed it and gone another way.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import TypeVar

from autograd.engine import frames
from autograd.graph import Array, Node

E = TypeVar("E", bound=BaseException)


class Run:
    """One call of a function by a transform."""

    def __init__(self, start: int, has_plain_inputs: bool) -> None:
        self.outer = run.get()
        # Tensors made after this time stand for plain values.
        self.since: float = self.outer.since if self.outer else float("inf")
        if has_plain_inputs:
            self.since = min(self.since, start)
        self.refusal: BaseException | None = None
        self.refused_at = ""
        self.cuts: dict[Node, frames.Source] = {}  # whose numbers were taken out of the graph, and where


run: ContextVar[Run | None] = ContextVar("run", default=None)


def is_disguised(tensor: Array) -> bool:
    """Whether the user's code, run on plain values, would have an ndarray or a number here."""
    return tensor._stands_in or ((now := run.get()) is not None and tensor._storage.born > now.since)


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
