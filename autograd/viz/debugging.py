"""`debug`: stop at the first NaN or inf that matters.

Whether one matters is known only later, since `where` may yet leave it out. So each op with such a
result is noted, and the notes are followed back from where one does harm: from the start of a
backward pass, from a gradient that it delivers, or from a result that was let go unused.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush

import numpy as np

from autograd.backward import Gradients, Parts, Step, Wanted, on_retained_arrays, sweep
from autograd.engine import frames, inputs
from autograd.engine.cache import replay
from autograd.engine.interpreters import Nested, is_running
from autograd.engine.masks import Masked
from autograd.engine.members import NAMES
from autograd.engine.modes import Setting
from autograd.engine.ownership import other_holders
from autograd.engine.sums import unbroadcast, whole
from autograd.graph import Array, Node, Options, ancestors, clock
from autograd.program.tracer import Tracer
from autograd.tensor import Primitive, Tensor, interpreter
from autograd.viz.faults import Call, backward_fault, forward_fault, input_fault, is_bad, not_finite
from autograd.viz.numerals import stretched_axes
from autograd.viz.values import dense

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
        others = other_holders(self.call, "out", getattr)
        if self.unused is None:
            return not others
        ours = (self.unused._storage.value is self.call.out) + (self.unused.node is not None)
        return not other_holders(self, "unused", getattr) and others <= ours


class Debugger(Nested):
    def __init__(self) -> None:
        super().__init__()
        self.suspects: dict[int, Suspect] = {}  # by the id of the result, which each holds
        self.wait = 0  # ops until the next look for suspects that are gone

    def apply(self, op: Primitive, args: Sequence[Array], kwargs: Options) -> Array:
        values = [x.storage.read() if isinstance(x, Tensor) else x for x in args]
        result = self.outer.apply(op, args, kwargs)
        if not op.rules or all(map(operator.is_, args, values)):
            return result
        values = [inputs.operand(x, op, keep=True) if x is arg else x for x, arg in zip(values, args, strict=True)]
        source, names = frames.user_line(), {i: x.name for i, x in enumerate(args) if isinstance(x, Tensor) and x.name}
        for output in result if type(result) is tuple else [result]:
            if output.node:
                output.node.notes["source"] = source
            suspect = self._note(Call(op, values, kwargs, output.storage.read(), source, names), output)
        del output
        self.wait -= 1
        if self.wait < 0:
            self._forget()
        if suspect and frames.result_is_discarded():
            self._drop(id(suspect.call.out))
        return result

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

    def _suspects_among(self, arrays: list[Array]) -> dict[int, Suspect]:
        found = {i: self.suspects.get(id(x)) or self._original_of(x) for i, x in enumerate(arrays)}
        return {i: suspect for i, suspect in found.items() if suspect}

    def _original_of(self, array: Array) -> Suspect | None:
        """Reading `.data` gives a Tensor a copy of its value."""
        if type(array) is not np.ndarray or not is_bad(array):
            return None
        held = (s for s in reversed(self.suspects.values()) if s.unused is not None and s.unused._storage.written)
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

    def gradients(self, seeds: Gradients, step: Step, wanted: Wanted, masked: bool = False) -> Gradients:
        if is_running(Tracer):
            return self.outer.gradients(seeds, step, wanted, masked)
        plain = {node: g.storage.read() if isinstance(g, Tensor) else g for node, g in seeds.items()}
        if fault := self.outside(self._fault_in_roots, plain) or self.outside(self._fault_in_sweep, plain, wanted):
            self.suspects.clear()  # reported once, so that the caller may catch it and go on
            raise fault
        return self.outer.gradients(seeds, step, wanted, masked)

    @np.errstate(all="ignore")
    def _fault_in_roots(self, seeds: Gradients) -> FloatingPointError | None:
        for root, seed in seeds.items():
            out = root.cache.result(root) if root.cache else root.out
            if not is_bad(out):
                continue
            if id(out) not in self.suspects:  # the forward pass ran outside the block
                for node, values in replay(ancestors([root])):
                    if node.op.rules and id(out := values[0]) not in self.suspects:
                        self._note(_call_of(node, *values))
            suspect = self.suspects[id(out)]
            suspect.unused = None
            if fault := _origin(suspect, seed != 0):
                return fault
        return None

    @np.errstate(all="ignore")
    def _fault_in_sweep(self, seeds: Gradients, wanted: Wanted) -> FloatingPointError | None:
        if any(map(is_bad, seeds.values())):
            return FloatingPointError("The gradient that the backward pass was given holds a NaN or an inf. Mend it.")
        leading = _leading_to(wanted, seeds)
        edges: list[tuple[Node, int, Array, Array]] = []
        masked_step = Masked(on_retained_arrays, seeds)

        def noting_step(node: Node, g: Array, positions: Iterable[int]) -> Parts:
            for i, part in masked_step(node, g, [i for i in positions if node.parents[i] in leading]):
                sent = unbroadcast(part, node.args[i], node.op)
                if is_bad(getattr(sent, "values", sent)):
                    edges.append((node, i, g, part if is_bad(part) else dense(sent)))
                yield i, sent

        ends = {node for node in leading if leading.isdisjoint(node.parents.values())}
        harmed, first = {node for node, g in sweep(seeds, noting_step) if node in ends and is_bad(whole(g))}, None
        for edge in reversed(edges):
            if edge[0].parents[edge[1]] in harmed:
                harmed.add(edge[0])
                first = edge
        if first is None:
            overflow = "A gradient overflowed while its parts were added up. Scale the loss down, or use float64."
            return FloatingPointError(overflow) if harmed else None
        node, position, g, part = first
        call = next(_call_of(node, *values) for each, values in replay([node]) if each is node)
        fault = backward_fault(call, position, np.asarray(g), np.asarray(part))
        for suspect in self._suspects_among(call.args).values():
            if cause := _origin(suspect, True, excuse_masks=True):
                fault.add_note(f"Before that, {cause}")
        return fault


def _leading_to(wanted: Wanted, seeds: Gradients) -> set[Node]:
    """The nodes through which a gradient reaches one that is wanted."""
    found: set[Node] = set()
    for node in sorted(ancestors(seeds), key=lambda node: node.time):
        if wanted(node) or not found.isdisjoint(node.parents.values()):
            found.add(node)
    return found


def _call_of(node: Node, out: Array, args: Sequence[Array]) -> Call:
    names = {i: NAMES[id(x)] for i, x in enumerate(args) if id(x) in NAMES}
    names |= {i: parent.notes["name"] for i, parent in node.parents.items() if "name" in parent.notes}
    out = np.asarray(out) if isinstance(out, tuple) else out
    return Call(node.op, list(args), node.kwargs, out, node.notes.get("source"), names)


def _fault_if_unused(suspect: Suspect) -> FloatingPointError | None:
    if suspect.unused is None:
        return None
    remaining = not_finite(suspect.unused.storage.read(keep=False))  # the user may have mended it in place
    return _origin(suspect, remaining, excuse_masks=remaining.ndim > 0)


@np.errstate(all="ignore")
def _origin(end: Suspect, elements: Array, excuse_masks: bool = False) -> FloatingPointError | None:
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
    op, shape, g = call.op, np.shape(call.args[i]), np.asarray(mask, float)
    has_rule = op.joint or (i < len(op.rules) and op.rules[i])
    is_choice = op.like in (np.where, operator.getitem, operator.setitem) or not op.selects  # a NaN wins no comparison
    if op.moves and has_rule and is_choice:
        g = dense(dict(op.pull(g, call.out, call.args, call.kwargs, [i]))[i])
    elif not op.elementwise:
        return np.True_
    return g.any(stretched_axes(g.shape, shape)).reshape(shape)


def _explained(call: Call, causes: dict[int, Array], test: Callable[[Array], Array]) -> Array:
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
    debugger = Debugger()
    try:
        with Setting(interpreter, debugger):
            yield
    except Exception as error:
        if fault := debugger.first_unused_fault():
            error.add_note(f"Before that, {fault}")
        raise
    if fault := debugger.first_unused_fault():
        raise fault
