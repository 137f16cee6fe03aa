"""Tracing a function on its first row, with a note of where gradients from outside would have to flow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from autograd.backward import Gradients, Parts, Step, Wanted
from autograd.engine import runs
from autograd.engine.bundles import pick
from autograd.engine.inputs import as_tensor
from autograd.engine.interpreters import Nested
from autograd.engine.modes import current, run_with
from autograd.engine.trees import Tree, leaves
from autograd.graph import Array, Node, Options, recording
from autograd.ops.batching import rule_for
from autograd.ops.randomness import sample
from autograd.program.program import Instruction, Var
from autograd.program.stand_ins import Shadow, TracedArray, Unrepeatable
from autograd.program.tracer import Tracer
from autograd.program.vouching import with_profile
from autograd.tensor import ORDINARY, Interpreter, Primitive, Tensor, interpreter, leaf, wrap


class RowTracer(Tracer):
    def __init__(self) -> None:
        host = current(interpreter)
        run_with(interpreter, ORDINARY, super().__init__)  # it is only a rehearsal: no other tracer need see it
        self.host = host
        self.around = [*_tracers_from(host)]
        self.inputs: dict[Var, Array] = {}
        self.rows: set[Var] = set()  # the variables that differ from row to row
        self.makers: dict[Node, Var | None] = {}  # for a node that leads outside, the variable that it made
        self.live: dict[Instruction, list[int]] = {}
        self.picks: dict[tuple[Node, int], Node] = {}  # (an op's node, one of its outputs) -> that output's first node
        self.handed: dict[Var, Tensor] = {}

    def peek(self, x: Array) -> Array:
        return run_with(interpreter, self.host, lambda: x.storage.read()) if isinstance(x, Tensor) else x

    def input(self, x: Array, value: Array) -> Tensor:
        var = Var(value, "argument")
        is_tensor = isinstance(x, Tensor) and not x._stands_in
        tensor = wrap(
            self.bind(value, var), leaf() if is_tensor and x.node else None, Tensor if is_tensor else TracedArray
        )
        tensor._storage = Shadow(self, value, original=x if isinstance(x, Tensor) else tensor)
        self.inputs[var], self.handed[var] = x, tensor
        if tensor.node:
            self.makers[tensor.node] = var
        return tensor

    def first_row(self, x: Array) -> Tensor:
        tensor = self.input(x, np.array(self.peek(x)[0])[()])
        self.rows.add(self.var(tensor))
        return tensor

    def stand_in(self, tensor: Tensor) -> Tensor:
        """A pullback from outside makes new Tensors of its old values. They are inputs like any others."""
        value, node = tensor._storage.value, tensor.node
        is_old = tensor._storage.born < self.since or (
            id(value) not in self.known
            and ((node and node.time < self.since) or any(each.varies(value) for each in self.around))
        )
        return self.twin_of(tensor) if is_old else tensor

    def _twin(self, tensor: Tensor) -> Tensor:
        value = self.peek(tensor)
        return self.input(tensor, value.view() if type(value) is np.ndarray else value.copy())

    def reveal(self, value: Array, convert: Callable[[Array], object], how: str) -> Array:
        if runs.is_adapted() and how == "conversion to an ndarray":
            raise Unrepeatable("compiled code may write to the array, and would get only a copy")
        return super().reveal(value, convert, how)

    def leads_outside(self, x: object) -> bool:
        if not (isinstance(x, Tensor) and (node := x.node)):
            return False
        if node.op is pick:  # a second derivative picks the outputs out again
            node = self.picks.get((node.parents[0], node.kwargs["index"]), node)
        while node.time > self.since and node.notes.get("is input") and node.parents:  # as grad makes
            node = node.parents[0]
        if node.time < self.since:  # as when grad is taken for a Tensor from outside
            if getattr(self.inputs.get(self.var(x)), "node", None) is not node:
                raise Unrepeatable("it joins a value to a graph from outside")
            return True
        if node in self.makers and self.makers[node] is self.var(x):
            return True
        if node in self.makers or not (node.notes.get("is input") or node.notes.get("is inside") or not node.op.rules):
            raise Unrepeatable("its graph was not made by ops alone")
        return False

    def trace(self, op: Primitive, args: Sequence[Array], kwargs: Options) -> Array:
        if op is sample:
            raise Unrepeatable("each row draws random numbers of its own")
        live = []
        if op.rules and (self.makers or any([getattr(x, "node", None) for x in args])):  # noqa: C419  (quicker)
            args = [self.stand_in(x) if isinstance(x, Tensor) else x for x in args]
            live = [i for i, x in enumerate(args) if self.leads_outside(x)] if recording.get() else []
        # Only the op itself has its rules. And there is no need to look inside one that can be batched whole.
        self.inline, count = not (live or rule_for(op)), len(self.program.instructions)
        result = super().trace(op, args, kwargs)
        if live:
            self.live[self.program.instructions[count]] = live
        for i, x in enumerate(leaves(result)):
            if not (isinstance(x, Tensor) and x.node):
                continue
            if x.node.op is pick:
                self.picks[x.node.parents[0], i] = x.node
            if live:
                self.makers[x.node] = self.var(x)
            else:
                x.node.notes["is inside"] = True
        return result

    def gradients(self, seeds: Gradients, step: Step, wanted: Wanted, masked: bool = False) -> Gradients:
        def on_stand_ins(node: Node, g: Array, positions: Iterable[int]) -> Parts:
            return step(node, as_tensor(g), positions)

        found = with_profile(None, lambda: self.outer.gradients(seeds, on_stand_ins, wanted, masked))
        return {node: self.as_gradient(g) for node, g in found.items()}

    def note(self, op: Primitive, args: list, kwargs: Options, value: Array, operands: Sequence[Array]) -> Var:
        var = Var(np.asarray(value) if isinstance(value, (bool, int, float)) else value)
        self.program.instructions.append(Instruction(op, args, kwargs, var, self.phase))
        return var

    def outputs(self, result: Tree) -> list[tuple]:
        """For each leaf: its variable, whether it is a Tensor, and whether a gradient flows through it."""
        for var, tensor in self.handed.items():
            if self.var(tensor) is not var or tensor._storage.has_new_grad() or self.program.old_grads:  # type: ignore[attr-defined]
                raise Unrepeatable("it writes to something that outlives it")
        tensors = [
            x if x is None else self.stand_in(x) if isinstance(x, Tensor) else wrap(np.array(x), kind=TracedArray)
            for x in leaves(result)
        ]
        return [
            (None, False, False) if x is None else (self.var(x), not x._stands_in, self.leads_outside(x))
            for x in tensors
        ]


def _tracers_from(each: Interpreter) -> Iterator[Tracer]:
    while isinstance(each, Nested):
        if isinstance(each, Tracer):
            yield each
        each = each.host if isinstance(each, RowTracer) else each.outer
