"""`Observer`: an interpreter that looks on while others work, and changes nothing. `nn.watch` is built on it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from autograd.backward import Gradients, Parts, Step, Wanted
from autograd.engine import frames
from autograd.engine.blocks import Block, Scope
from autograd.engine.conjugates import conj
from autograd.engine.graphs import Graph, Operation
from autograd.engine.interpreters import Nested, T
from autograd.engine.modes import current, run_with
from autograd.graph import Array, Node, Options, ancestors, layers, recording
from autograd.tensor import ORDINARY, Interpreter, Primitive, Tensor, has_tensor, interpreter

PATIENCE = 3  # passes. A call that none of so many goes through was not for training


class Look(NamedTuple):
    """A close look at one backward pass."""

    graph: Graph
    gradients: dict[Operation, Array]  # of each operation that the pass reached
    lines: list[frames.Source]  # the user's line that asked for the pass, and the rest of that block


class Observer(Nested):
    """In a `with` block, tells its subclass of each `backward` that reaches one of its parameters, inside `jit` too.

    It also notes each line that runs one of `blocks` in training mode, and whether a backward pass follows from that.
    """

    def __init__(self, blocks: Collection[Block] = ()) -> None:
        self.parameters, self.blocks = self.list_parameters(), {id(block): block for block in blocks}
        self.is_open = False
        self.passes = 0
        self.loss: float | None = None  # the result of the last one, if that is known and is one number
        self.compiled: WeakKeyDictionary = WeakKeyDictionary()  # for jit's notes on each program
        self.calls: dict[tuple[frames.Source, bool], bool] = {}  # (line, is it recorded) -> did a pass follow
        self._waiting: dict[tuple[frames.Source, bool], tuple[Scope, int]] = {}
        self._last_call: Scope = None

    @staticmethod
    def unseen(function: Callable[..., T], *args: object) -> T:
        """Call `function` behind the back of any observer, as for steps that are only taken again."""
        each = current(interpreter)
        while isinstance(each, Observer):
            each = each.outer
        return run_with(interpreter, each, function, *args)

    def list_parameters(self) -> list[Tensor]:
        raise NotImplementedError

    def wants_a_look(self) -> bool:
        """Whether the next pass should come with a `Look`."""
        raise NotImplementedError

    def before_step(self) -> None:
        """A backward pass or a compiled step is about to run."""
        raise NotImplementedError

    def after_pass(self, look: Look | None, is_compiled: bool) -> None:
        """A pass has run. Unless it `is_compiled`, it has not yet added to any `.grad`."""
        raise NotImplementedError

    def peek(self, tensor: Tensor) -> np.ndarray:
        """A Tensor's numbers with no copy. Read them at once, and keep nothing."""
        return self.storage_of(tensor).read(keep=False)

    def __enter__(self) -> None:
        # Not a `Setting`, which would slow every op. An observer that is left in charge does no harm.
        self.outer, self._before, self.is_open = current(interpreter), interpreter.get(), True
        vars(self).update(storage_of=self.outer.storage_of, **{} if self.blocks else {"apply": self.outer.apply})
        interpreter.set(self)

    def __exit__(self, *error: object) -> None:
        self.is_open, self._waiting, self._last_call = False, {}, None
        while isinstance(top := interpreter.get(), Observer) and not top.is_open:
            interpreter.set(top._before)

    def apply(self, op: Primitive, args: Sequence[object], kwargs: Options) -> Array:
        scope = layers.running
        is_training = scope and id(block := scope[0]()) in self.blocks and getattr(block, "training", False)
        if is_training and self.is_open and (call := _outermost(scope)) is not self._last_call:
            self._last_call, line = call, frames.line_that_called(Block.__call__)
            if line and not self.calls.setdefault(key := (line, bool(recording.get())), False):
                self._waiting[key] = call, self.passes + PATIENCE
        return self.outer.apply(op, args, kwargs)

    def gradients(self, seeds: Gradients, step: Step, wanted: Wanted, masked: bool = False) -> Gradients:
        if not self.is_open or wanted is not has_tensor or isinstance(next(iter(seeds.values())), Tensor):
            return self.outer.gradients(seeds, step, wanted, masked)  # not a plain `backward`
        (root,), seen = seeds, dict[Node, Array]()

        def noting_step(node: Node, g: Array, positions: Iterable[int]) -> Parts:
            seen[node] = g
            return step(node, g, positions)

        self.before_step()
        graph = Graph(root) if self.wants_a_look() else None
        if self._waiting:
            swept = {id(_outermost(node.scope)) for node in ancestors([root])}
            self.calls |= {key: id(call) in swept for key, (call, _) in self._waiting.items()}
            self._waiting = {key: x for key, x in self._waiting.items() if not self.calls[key] and x[1] > self.passes}
        loss = root.out.item() if root.op.rules and root.out.size == 1 else None
        found = self.outer.gradients(seeds, noting_step if graph else step, wanted, masked)
        if not graph and self._reaches(found):  # the usual step
            self.count(loss)
            return found
        self.parameters = self.list_parameters()
        self.before_step()
        if self._reaches(found):
            look = None
            if graph:
                reached = {each: conj(g) for node, g in (found | seen).items() if (each := graph.find(node))}
                look = Look(graph, reached, frames.rest_of_block())
            self.count(loss, look)
        return found

    def _reaches(self, found: Gradients) -> bool:
        return any(p.node in found for p in self.parameters)

    def count(self, loss: complex | None, look: Look | None = None, is_compiled: bool = False) -> None:
        self.loss = None if loss is None else loss.real
        self.after_pass(look, is_compiled)
        self.passes += 1


def _outermost(scope: Scope) -> Scope:
    while scope and scope[1]:
        scope = scope[1]
    return scope


def observers(each: Interpreter) -> list[Observer] | None:
    """Those that stand between an interpreter and the ordinary one, or None if any other kind does."""
    found = []
    while isinstance(each, Observer):
        found += [each] * each.is_open
        each = each.outer
    return found if each is ORDINARY else None


def is_ordinary(each: Interpreter | None = None) -> bool:
    """Whether ops simply run, under the interpreter that is in charge or the one that is given."""
    each = each or current(interpreter)
    return each is ORDINARY or observers(each) is not None
