"""`debug`: stop at the first NaN or inf that matters.

Whether one matters is known only later, since `where` may yet leave it out. So each op with such a
result is noted, and the notes are followed back from where one does harm: from the start of a
backward pass, from a gradient that it delivers, or from a result that was let go unused.
"""

from __future__ import annotations

import contextlib
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from sys import _getframe, getrefcount
from typing import Any

import numpy as np

from autograd.backward import sweep
from autograd.graph import Array, Node, ancestors, clock, mode, switch
from autograd.sums import unbroadcast
from autograd.tensor import Primitive, Tensor
from autograd.viz.faults import Call, backward_fault, forward_fault, input_fault, is_bad, not_finite
from autograd.viz.record import Unfolding, dense
from autograd.viz.sources import SOURCES, current_source, is_discarded

LONGEST_TRAIL = 32  # of ops that hand a NaN or an inf on; older ones are summed up, so that their arrays can go


@dataclass(eq=False, repr=False)
class Suspect:
    """An op whose result holds a NaN or an inf."""

    call: Call
    inputs: dict[int, Suspect]  # by position
    unused: Tensor | None  # the result, until another op takes it
    time: int = field(default_factory=clock.__next__)
    trail: int = 0
    origin: FloatingPointError | None = None  # stands for the inputs, once the trail has been cut

    def is_out_of_reach(self) -> bool:
        """Whether nothing else holds the result, so that no op can take it any more."""
        if self.unused is None:
            return getrefcount(self.call.out) == 2
        ours = 2 + (self.unused.peek() is self.call.out) + (self.unused.node is not None)
        return getrefcount(self.unused) == 2 and getrefcount(self.call.out) <= ours


class Watcher:
    def __init__(self) -> None:
        self.suspects: dict[int, Suspect] = {}  # by the id of the result, which each holds
        self.wait = 0  # ops until the next look for suspects that are gone

    def forward(self, op: Primitive, values: list[Any], kwargs: dict[str, Any], result: Tensor) -> None:
        source = current_source()
        if result.node:
            SOURCES[result.node] = source
        suspect = self._note(Call(op, values, kwargs, result.peek(), source, _names(result.node)), result)
        self.wait -= 1
        if self.wait < 0:
            self._forget()
        if suspect and is_discarded(_getframe(1)):
            self._drop(id(suspect.call.out))

    def _note(self, call: Call, result: Tensor | None = None) -> Suspect | None:
        inputs = self._suspects_among(call.args) if self.suspects else {}
        for suspect in inputs.values():
            suspect.unused = None
        if not is_bad(call.out):
            return None
        suspect = self.suspects[id(call.out)] = Suspect(call, inputs, result)
        suspect.trail = 1 + max([earlier.trail for earlier in inputs.values()], default=0)
        if suspect.trail > LONGEST_TRAIL:
            suspect.origin, suspect.inputs, suspect.trail = _origin(suspect, True, excuse_masks=True), {}, 0
            suspect.call = call._replace(args=[x.copy() if i in inputs else x for i, x in enumerate(call.args)])
        return suspect

    def _suspects_among(self, arrays: list[Any]) -> dict[int, Suspect]:
        found = {i: self.suspects.get(id(x)) or self._original_of(x) for i, x in enumerate(arrays)}
        return {i: suspect for i, suspect in found.items() if suspect}

    def _original_of(self, array: Any) -> Suspect | None:
        """Reading `.data` gives a Tensor a copy of its value."""
        if type(array) is not np.ndarray or not is_bad(array):
            return None
        held = (s for s in reversed(self.suspects.values()) if s.unused is not None and s.unused.version)
        return next((s for s in held if np.array_equal(s.call.out, array, equal_nan=True)), None)

    def _forget(self) -> None:
        for key in reversed(list(self.suspects)):
            if self.suspects[key].is_out_of_reach():
                self._drop(key)
        self.wait = len(self.suspects) // 8  # so that the time for an op does not grow with their number

    def _drop(self, key: int) -> None:
        if fault := _fault_if_unused(self.suspects.pop(key)):
            raise fault

    def first_unused_fault(self) -> FloatingPointError | None:
        return next(filter(None, map(_fault_if_unused, self.suspects.values())), None)

    def backward(self, seeds: dict[Node, Array], between: Container[Node] | None, used: Any) -> None:
        if mode.tracer:
            return
        seeds = {node: g.peek() if isinstance(g, Tensor) else g for node, g in seeds.items()}
        with switch("watcher", None), np.errstate(all="ignore"):
            if fault := self._fault_in_roots(seeds) or self._fault_in_sweep(seeds, between, used):
                self.suspects.clear()  # reported once, so that the caller may catch it and go on
                raise fault

    def _fault_in_roots(self, seeds: dict[Node, Array]) -> FloatingPointError | None:
        for root, seed in seeds.items():
            if not is_bad(root.out):
                continue
            if id(root.out) not in self.suspects:  # the forward pass ran outside the block
                for node in sorted(ancestors([root]), key=lambda node: node.time):
                    if node.op and node.args is not None and id(node.out) not in self.suspects:
                        self._note(_call_of(node))
            suspect = self.suspects[id(root.out)]
            suspect.unused = None
            if fault := _origin(suspect, seed != 0):
                return fault
        return None

    def _fault_in_sweep(self, seeds: dict[Node, Array], between: Any, used: Any) -> FloatingPointError | None:
        if any(map(is_bad, seeds.values())):
            return FloatingPointError("The gradient that the backward pass was given holds a NaN or an inf. Mend it.")
        edges: list[tuple[Node, int, Node, Array, Array]] = []

        def observe(node: Node, i: int, g: Array, local: Array, sent: Array) -> None:
            if is_bad(getattr(sent, "values", sent)):
                edges.append((node, i, dict(node.parents)[i], g, local if is_bad(local) else sent))

        graph = [node for node in ancestors(seeds) if between is None or node in between]
        ends = {n for n in graph if not any(between is None or parent in between for _, parent in n.parents)}
        usage = Unfolding(used and seeds)
        found, _ = sweep(seeds, ends, between, usage=usage, observe=observe)
        harmed, first = {node for node, g in found.items() if is_bad(g)}, None
        for edge in reversed(edges):
            if usage.unfolded.get(edge[2], edge[2]) in harmed:
                harmed.add(edge[0])
                first = edge
        if first is None:
            overflow = "A gradient overflowed while its parts were added up. Scale the loss down, or use float64."
            return FloatingPointError(overflow) if harmed else None
        node, position, _, g, local = first
        fault = backward_fault(_call_of(node), position, g, dense(local))
        for suspect in self._suspects_among(node.args).values():
            if cause := _origin(suspect, True, excuse_masks=True):
                fault.add_note(f"Before that, {cause}")
        return fault


def _names(node: Node | None) -> dict[Any, str]:
    if node is None:
        return {}
    return {**(node.names or {}), **{i: p.names[None] for i, p in node.parents if p.names and None in p.names}}


def _call_of(node: Any) -> Call:
    return Call(node.op, node.args, node.kwargs, node.out, SOURCES.get(node), _names(node))


def _fault_if_unused(suspect: Suspect) -> FloatingPointError | None:
    if suspect.unused is None:
        return None
    remaining = not_finite(suspect.unused.peek())  # the user may have mended it in place
    return _origin(suspect, remaining, excuse_masks=remaining.ndim > 0)


@np.errstate(all="ignore")
def _origin(end: Suspect, elements: Any, excuse_masks: bool = False) -> FloatingPointError | None:
    """The earliest cause of the NaNs and infs among some `elements` of a result."""
    masks, queue = {end: not_finite(end.call.out) & elements}, [(-end.time, end)]
    made = from_mask = given = None
    while queue:
        suspect = heappop(queue)[1]
        call, mask = suspect.call, masks.pop(suspect)
        if not mask.any():
            continue
        if suspect.origin:
            made = suspect.origin
            continue
        causes = {i: _reaching(call, i, mask) & not_finite(x) for i, x in enumerate(call.args) if is_bad(x)}
        causes = {i: cause for i, cause in causes.items() if cause.any()}
        if (fresh := mask & ~_explained(call, causes, not_finite)).any():
            made = forward_fault(call, fresh)
        elif (fresh := mask & np.isnan(call.out) & ~_explained(call, causes, np.isnan)).any():
            from_mask = forward_fault(call, fresh)
        for i, cause in causes.items():
            if earlier := suspect.inputs.get(i):
                if earlier not in masks:
                    heappush(queue, (-earlier.time, earlier))
                masks[earlier] = masks.get(earlier, False) | cause
            elif (missing := cause & np.isnan(call.args[i])).any():
                made = input_fault(call, i, missing)
            elif not excuse_masks:  # an inf that the user supplied is taken for a mask, until it does harm
                given = input_fault(call, i, cause)
    return made or from_mask or given


def _reaching(call: Call, i: int, mask: Array) -> Array:
    """Which elements of argument `i` may have gone into the elements `mask` of the result."""
    op, arg, g = call.op, np.asarray(call.args[i]), np.asarray(mask, float)
    position = 0 if op.joint else i
    rule = op.rules[position] if position < len(op.rules) else None
    is_choice = op.name in ("where", "index", "assign") or not op.selects  # a NaN wins no comparison
    if op.moves and rule and is_choice:
        with switch("watcher", None):
            moved = rule(g, call.out, *call.args, **call.kwargs)
        g = dense(moved[i] if op.joint else moved)
    elif not op.elementwise:
        return np.True_
    return unbroadcast(g, np.empty(arg.shape), Node(op)) != 0


def _explained(call: Call, causes: dict[int, Array], test: Any) -> Array:
    """Which elements of the result had an input that passes `test`."""
    explained = np.False_
    for i, cause in causes.items():
        passes = cause & test(call.args[i])
        explained = explained | (passes if call.op.elementwise else passes.any())
    return explained


@contextlib.contextmanager
def debug() -> Iterator[None]:
    """Note each op's source line, and raise FloatingPointError at the first NaN or inf that matters.

    The error comes once nothing can mask the value any more: when it is let go, when a backward pass
    starts (before any `.grad` changes), or else at the end of the block.
    """
    watcher = Watcher()
    try:
        with switch("watcher", watcher):
            yield
    except Exception as error:
        if fault := watcher.first_unused_fault():
            error.add_note(f"Before that, {fault}")
        raise
    if fault := watcher.first_unused_fault():
        raise fault
