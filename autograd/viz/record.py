"""The record of a backward pass: its values, and the steps that the engine took between them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from autograd import errors
from autograd.backward import sweep
from autograd.custom import read_only
from autograd.graph import Array, Node, ancestors, switch
from autograd.ops.indexing import SMALL
from autograd.snapshots import blank
from autograd.sums import Patch
from autograd.tensor import Primitive
from autograd.usage import Usage
from autograd.viz.formulas import WORDS, Formula, call, literal, symbol, trace
from autograd.viz.names import LETTERS, Box, Namer, content, gradient_of, printable
from autograd.viz.sources import SOURCES

# A loop that fills an array has a gradient of the whole array at each turn. Keep only this much of those.
FILLING_BYTES = 32 << 20
PRODUCTS = "matmul", "dot", "multiply"


@dataclass(eq=False, repr=False)
class Value:
    """An array of the forward pass. It points only at older ones, and never at the graph."""

    kind: str  # "parameter", "data" or "intermediate"
    array: Any
    name: str = ""
    gradient: Any = None
    gradient_name: str = ""
    alias: str = ""  # the name of the gradient that was handed to it unchanged, if the rules go on using that
    contributions: int = 0  # how many steps send it a gradient
    op: Primitive | None = None
    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)
    inputs: dict[int, Value] = field(default_factory=dict)  # by position; other arguments are plain numbers
    boxes: tuple[Box, ...] = ()
    line: str = ""

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name} {self.shape}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def data(self) -> Any:
        """The numbers that the forward pass saw, or None if the graph did not keep them."""
        return None if _is_blank(self.array, self.op) else self.array

    @property
    def gradient_label(self) -> str:
        return f"{self.gradient_name} = {self.alias}" if self.alias else self.gradient_name

    @cached_property
    def _operands(self) -> list[tuple[Any, Formula | None]]:
        return [(x, symbol(self.inputs[i].name) if i in self.inputs else None) for i, x in enumerate(self.args)]

    @cached_property
    def definition(self) -> str:
        """How the forward pass made it, such as `z1 = X @ W1`."""
        if self.op is None:
            return self.name
        formula = call(self.op.name, [formula or literal(x) for x, formula in self._operands], self.kwargs)
        if self.op.inline and len(self.args) > 1:  # a fused op, whose name alone would hide the arithmetic
            inside = trace(self.op.forward, self._operands, self.kwargs)
            if inside and len(inside[0].text) <= len(formula.text) + 8:
                formula = inside[0]
        return printable(f"{self.name} = {formula.text}")

    def _trace_rule(self, position: int) -> list[Formula] | None:
        g = blank(self.shape, self.array.dtype) if self.gradient is None else self.gradient
        operands = [(g, Formula(self.alias or self.gradient_name)), (self.array, symbol(self.name)), *self._operands]
        return trace(self.op.rules[position], operands, self.kwargs) if self.op else None

    @cached_property
    def _joint_rule(self) -> list[Formula] | None:
        return self._trace_rule(0)

    def rule(self, position: int) -> Formula:
        """What the op's rule computes for one argument."""
        op: Any = self.op
        formulas = self._joint_rule if op.joint else self._trace_rule(position)
        if formulas:
            return formulas[position if op.joint else 0]
        return Formula(f"{op.name}'s rule for {self.inputs[position].name}, applied to {self.gradient_name}", WORDS)


@dataclass(eq=False, repr=False)
class Step:
    """One edge of the sweep: a rule turns the gradient of `source` into a contribution to that of `target`."""

    number: int
    source: Value
    target: Value
    position: int  # of `target` among the op's arguments
    received: int  # how many contributions `target` has after this one
    rule_shape: tuple[int, ...]  # before broadcasting is undone
    masked: bool  # the rule gave NaN or inf for elements that nothing uses
    unchanged: bool  # the gradient was passed on as it came
    sent: Any

    def __repr__(self) -> str:
        return f"<step {self.number}: {self.rule}>"

    @property
    def incoming(self) -> Any:
        return self.source.gradient

    @property
    def outgoing(self) -> Any:
        return dense(self.sent)

    @property
    def summed_axes(self) -> tuple[int, ...]:
        added = len(self.rule_shape) - len(self.target.shape)
        return tuple(k for k, n in enumerate(self.rule_shape) if k < added or n != self.target.shape[k - added])

    @cached_property
    def formula(self) -> Formula:
        formula, axes = self.source.rule(self.position), self.summed_axes
        if not axes:
            return formula
        return call("sum", [formula], {"axis": (axes[0] if len(axes) == 1 else axes) if self.target.shape else None})

    @property
    def rule(self) -> str:
        """The step in the user's names, such as `dW2 = a1.T @ dz2`."""
        sign = "+=" if self.target.contributions > 1 else "="
        return printable(f"{self.target.gradient_name} {sign} {self.formula.text}")

    @property
    def notes(self) -> list[str]:
        """What the engine did beyond applying the rule."""
        notes = ["unused elements send back 0"] if self.masked else []
        if axes := self.summed_axes:
            which = f"axis {axes[0]}" if len(axes) == 1 else f"axes {', '.join(map(str, axes))}"
            notes.append(f"summed over {which}: {self.rule_shape} → {self.target.shape}")
        if self.target.contributions > 1:
            notes.append(f"{self.received} of {self.target.contributions} contributions received")
        return notes


def dense(gradient: Any) -> Any:
    if not isinstance(gradient, Patch):
        return gradient
    _shared = getattr(gradient, "values", None)  # merging may write to an array that nothing else holds
    return gradient.merge([gradient])


def _is_blank(array: Any, op: Primitive | None) -> bool:
    return array.size > SMALL and not any(array.strides) and (op is None or op.name == "assign")


def _read_only(gradient: Any) -> Any:
    """Gradients may share memory with each other and with the graph."""
    return gradient if isinstance(gradient, Patch) else read_only(np.asarray(gradient))


class Unfolding(Usage):
    """Also remembers the node that was built again in place of each checkpoint."""

    def __init__(self, used: dict[Node, Array] | None = None) -> None:
        super().__init__(used)
        self.unfolded: dict[Node, Node] = {}

    def hand_over(self, node: Node, to: Node) -> None:
        super().hand_over(node, to)
        self.unfolded[node] = to


class _Recorder(Unfolding):
    """Writes down a sweep."""

    def __init__(self) -> None:
        super().__init__()
        self.gradients: dict[Node, Array] = {}
        self.edges: list[tuple[Node, int, dict[str, Any]]] = []
        self.masked, self.room = False, FILLING_BYTES

    def enter(self, node: Node, g: Array, out: Array, args: list[Any]) -> None:
        super().enter(node, g, out, args)
        filling = _is_blank(out, node.op)
        self.room -= g.nbytes if filling else 0
        if not filling or self.room >= 0:
            self.gradients[node] = g

    def send(self, node: Node, i: int, parent: Node, gradient: Array) -> Array:
        sent = super().send(node, i, parent, gradient)
        self.masked = sent is not gradient and bool(np.any(np.isfinite(sent) & ~np.isfinite(gradient)))
        return sent

    def observe(self, node: Node, i: int, g: Array, local: Array, sent: Array) -> None:
        kept = None if node not in self.gradients and isinstance(sent, Patch) else _read_only(sent)
        facts = {"rule_shape": local.shape, "masked": self.masked, "unchanged": sent is g, "sent": kept}
        self.edges.append((node, i, facts))


def record(root: Node, array: Array, seed: Array, visible: list[tuple[str, Any]]) -> tuple[list[Value], list[Step]]:
    """Sweep from `root`, whose value is `array`. The values come newest first, each input after its last use."""
    nodes, recorder = sorted(ancestors([root]), key=_age), _Recorder()
    with np.errstate(all="ignore"), switch("watcher", None):
        found, _ = sweep({root: seed}, {n for n in nodes if n.op is None}, usage=recorder, observe=recorder.observe)
    namer = Namer(visible, nodes)
    of = _values(nodes, recorder.unfolded, namer)
    for node, gradient in (recorder.gradients | found).items():
        of[node].gradient = _read_only(gradient)
    steps: list[Step] = []
    for node, i, facts in recorder.edges:
        target = of[node].inputs[i]
        target.contributions += 1
        steps.append(Step(len(steps) + 1, of[node], target, i, target.contributions, **facts))

    of[root].array, of[root].name = array, of[root].name or ("loss" if array.size == 1 else "out")
    ops = [value for value in of.values() if value.op]
    forward = list(dict.fromkeys(x for op in [*ops, of[root]] for x in (*op.inputs.values(), op)))
    invented = _name(forward, namer)
    for step in steps:  # the gradient of the `a1 @ W2` in `z2 = a1 @ W2 + b2` is best known as dz2
        is_product = step.target.op and step.target.op.name in PRODUCTS
        if step.unchanged and is_product and step.target in invented and step.target.contributions == 1:
            step.target.alias = step.source.gradient_name
    return forward[::-1], steps


def _age(node: Node) -> int:
    return node.time


def _values(nodes: list[Node], unfolded: dict[Node, Node], namer: Namer) -> dict[Node, Value]:
    of: dict[Node, Value] = {}
    constants: dict[Any, Value] = {}

    def add(node: Node, boxes: tuple[Box, ...]) -> Value:
        value = of[node] = Value("intermediate" if node.op else "parameter", node.out)
        if node.op is None:
            return value
        if node.args is None:
            raise errors.released(node)
        value.op, value.args, value.kwargs = node.op, list(node.args), node.kwargs
        value.boxes, value.line = boxes, printable(str(SOURCES.get(node, "")))
        parents, names = dict(node.parents), node.names or {}
        for i, arg in enumerate(node.args):
            if i in parents:
                parent = value.inputs[i] = of[parents[i]]
                if parent.array is None and parents[i] in namer.owned:
                    parent.boxes = boxes
                if parent.array is None or (parent.op is None and parent.data is None):
                    parent.array = arg
            elif i in names or id(arg) in namer.of_object or (type(arg) is np.ndarray and arg.dtype.kind in "fiub"):
                if (key := (id(arg), names.get(i))) not in constants:
                    name = names.get(i) or namer.of_array(arg) or ""
                    fresh = Value("data", arg, name, boxes=() if name else boxes)
                    constants[key] = constants.setdefault((content(arg), name), fresh)
                value.inputs[i] = constants[key]
        return value

    for node in nodes:
        boxes = namer.boxes(node.scope)
        if node in unfolded:  # shown as the ops that the sweep went through, in a box
            boxes += (Box(f"checkpoint{len(of)}", "", "checkpoint"),)
            for inner in sorted(ancestors([unfolded[node]], node.time), key=_age):
                if inner not in of:
                    add(inner, boxes)
            of[node] = of[unfolded[node]]
        else:
            add(node, boxes)
        of[node].name = (node.names or {}).get(None) or namer.of_node.get(node, "")
    return of


def _role(op: Any, position: int) -> str:
    """What a fused op calls its argument, such as `target`."""
    code = getattr(op.forward, "__code__", None)
    role = code.co_varnames[position] if op.inline and code and position < code.co_argcount else ""
    return role if len(role) > 1 or role == "x" else ""  # another letter could pass for one of the user's


def _name(values: list[Value], namer: Namer) -> set[Value]:
    """Make the names unique, and return the values for which one had to be invented."""
    unnamed = {value for value in values if not value.name}
    roles = {x: _role(value.op, i) for value in values for i, x in value.inputs.items() if x.op is None}
    for value in sorted(values, key=unnamed.__contains__):
        if value in unnamed and not roles.get(value):
            stem = LETTERS.get(value.op.name, "t") if value.op else "c" if value.kind == "data" else "p"
            value.name = namer.invent(stem)
        else:
            value.name = namer.claim(value.name or roles[value])
        value.array = _read_only(value.array)
    names = {value.name for value in values}
    for value in values:  # the user may have both an `x` and a `dx`
        value.gradient_name = f"d({value.name})" if f"d{value.name}" in names else gradient_of(value.name)
    return unnamed
