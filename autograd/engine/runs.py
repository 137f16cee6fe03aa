"""`Run`: one call of a function by a transform, and what the engine notes about it on the way.

A Tensor has to refuse some things that an array allows, and an `except` in the function may swallow that and go another
way. So refusals are remembered. So are the places where numbers leave the graph, and the ties that it met.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeVar

from autograd.engine import frames
from autograd.engine.modes import run_with
from autograd.engine.trees import leaves
from autograd.graph import Array, Node

T = TypeVar("T")
E = TypeVar("E", bound=BaseException)
Cut = tuple[Node, frames.Spot]  # whose numbers were taken out of the graph, and where


class Run:
    """One call of a function by a transform."""

    is_adapted = False
    has_buffers = False  # whether `adapt` has put a Tensor in the place of a new array
    at_end: Callable[[Callable[[Node], object]], None] | None = None  # told which nodes have served their turn
    unread = ""  # the last function whose source `adapt` could not read
    bend: Callable[[Array, frames.Spot], Array] | None = None  # in a trial run: what a cut takes instead
    untie: Callable[[Sequence[Array]], Sequence[Array]] | None = None  # in another: what a tie is settled by
    refusal: BaseException | None = None
    refused_at = ""
    hint = ""  # for any error that follows

    def __init__(self, start: int, has_plain_inputs: bool, inputs: Collection[Node] = ()) -> None:
        self.outer, self.inputs = run.get(), inputs
        self.since: float = start if has_plain_inputs else math.inf  # newer Tensors stand for plain values
        self.cuts: list[Cut] = []
        self.ties: list = []
        if outer := self.outer:
            self.since, self.is_adapted, self.bend = min(self.since, outer.since), outer.is_adapted, outer.bend

    def call(self, function: Callable[..., T], *args: object) -> T:
        """`function(*args)`. What Tensors had to refuse on the way is raised, whatever the function made of it."""
        try:
            under_way.add(self)
            result = run_with(run, self, function, *args)
        except Exception as error:
            if self.hint:
                (self.refusal or error).add_note(self.hint)
            if self.refusal is None:
                raise
            refusal(self.refusal)  # for the run outside this one
            if error is self.refusal:
                raise
            if error.__cause__ is self.refusal:  # NumPy hides our message about `array[i] = t` behind its own
                raise self.refusal.with_traceback(error.__traceback__) from None
            raise self.refusal from error
        finally:
            under_way.discard(self)
        if self.refusal:
            self.refusal.add_note(
                f"This came from {self.refused_at}. The function caught it, and went another way than on plain arrays."
            )
            raise refusal(self.refusal)
        return result


run: ContextVar[Run | None] = ContextVar("run", default=None)
under_way: set[Run] = set()  # in all threads


def nested_run() -> Run | None:
    """The innermost transform's run, if its result may be differentiated again."""
    now = run.get()
    while now and not now.inputs:  # as `adapt` makes
        now = now.outer
    return now if now and (now.outer or any(node.parents for node in now.inputs)) else None


def runs_behind(tensor: Array) -> Iterator[Run]:
    """The runs whose inputs it was made from. In a worker thread, that is the only sign of the run that started it."""
    times = inherited(tensor.node, "inputs", _times_of_inputs) if tensor.node else ()
    return (each for each in [*under_way] if any(node.time in times for node in each.inputs))


def _times_of_inputs(node: Node, of_parents: list[frozenset[int]]) -> frozenset[int]:
    return frozenset([node.time] * ("is input" in node.notes)).union(*of_parents)


def current_run() -> Run | None:
    """For a message: this thread's run, or else that of a Tensor which the engine has been handed here."""
    if (now := run.get()) or not under_way:
        return now
    handed = (x for x in leaves(frames.our_variables()) if hasattr(type(x), "_stands_in") and hasattr(x, "node"))
    return next((each for tensor in handed for each in runs_behind(tensor)), None)


def inherited(node: Node, note: str, combine: Callable[[Node, list], T]) -> T:
    """A note that each node works out from those of its parents, once."""
    stack = [node]
    while stack:
        if note in (top := stack[-1]).notes:
            stack.pop()
        elif unknown := [parent for parent in top.parents.values() if note not in parent.notes]:
            stack += unknown
        else:
            top.notes[note] = combine(top, [parent.notes[note] for parent in top.parents.values()])
    return node.notes[note]


def is_adapted() -> bool:
    """Inside `adapt`, a Tensor that needs no gradient may be a mere np.zeros, and must do all that an ndarray does."""
    return (now := run.get()) is not None and now.is_adapted


def refusal(error: E) -> E:
    """Note an error that plain arrays would not have raised."""
    if (now := current_run()) and now.refusal is None:
        now.refusal, now.refused_at = error, frames.describe_line()
    return error


def cut(tensor: Array) -> Array:
    """Note that a Tensor's numbers are about to leave the graph. Returns the Tensor to take them from."""
    if not (tensor.node and under_way):
        return tensor
    runs, now = list[Run](), run.get()
    while now:
        runs, now = [*runs, now], now.outer
    if len(under_way) > len(runs):
        runs += [each for each in runs_behind(tensor) if each not in runs]
    if not runs:
        return tensor
    spot = frames.user_spot()
    for each in runs:
        each.cuts.append((tensor.node, spot))
    return next((each.bend(tensor, spot) for each in runs if each.bend), tensor)
