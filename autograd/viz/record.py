"""The record of a backward pass: its values, and the steps that the engine took between them."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from autograd.backward import Parts, on_retained_arrays, sweep
from autograd.engine.cache import blank_like, replay
from autograd.engine.conjugates import conj
from autograd.engine.masks import Masked
from autograd.engine.members import NAMES
from autograd.engine.snapshots import read_only
from autograd.engine.sums import Patch, unbroadcast, whole
from autograd.graph import Array, Node, Options, ancestors
from autograd.ops.indexing import FEW
from autograd.tensor import Primitive
from autograd.viz.formulas import Formula, Mathematics, Named, for_users_gradients, trace
from autograd.viz.names import Box, Namer, content, gradient_of, printable

# A loop that fills an array has a value and a gradient of the whole array at each turn. Keep only this much of each.
FILLING_BYTES = 16 << 20
PRODUCTS = np.matmul, np.dot, np.multiply


@dataclass(eq=False, repr=False)
class Value:
    """An array of the forward pass. It points only at older ones, and never at the graph."""

    kind: str  # "parameter", "data" or "intermediate"
    array: Array
    name: str = ""
    whole_gradient: Array = None  # a tuple, for an op with several outputs
    is_kept: bool = True
    gradient_name: str = ""
    alias: str = ""  # the name of the gradient that was handed to it unchanged, if the rules go on using that
    contributions: int = 0  # how many steps send it a gradient
    op: Primitive | None = None
    args: list[Array] = field(default_factory=list)
    kwargs: Options = field(default_factory=dict)
    inputs: dict[int, Value] = field(default_factory=dict)  # by position; other arguments are plain numbers
    boxes: tuple[Box, ...] = ()
    line: str = ""

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name} {self.shape}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def data(self) -> Array:
        """The numbers that the forward pass saw, or None if the graph did not keep them."""
        return _shown(self.array) if self.is_kept else None

    @property
    def gradient(self) -> Array:
        return None if self.whole_gradient is None else _shown(conj(self.whole_gradient))

    @property
    def gradient_label(self) -> str:
        return f"{self.gradient_name} = {self.alias}" if self.alias else self.gradient_name

    @cached_property
    def _operands(self) -> list[object]:
        return [Named(self.inputs[i].name, x) if i in self.inputs else x for i, x in enumerate(self.args)]

    @cached_property
    def definition(self) -> str:
        """How the forward pass made it, such as `z1 = X @ W1`."""
        if self.op is None:
            return self.name
        text = Mathematics().written(self.op, self._operands, self.kwargs).text
        if self.op.inline and len(self.args) > 1:  # a fused op, whose name alone would hide the arithmetic
            inside = trace(self.op.forward, self._operands, self.kwargs)
            if inside and len(inside) == 1 and len(inside[0].text) <= len(text) + 8:
                text = inside[0].text
        return printable(f"{self.name} = {text}")

    def _trace_rule(self, position: int) -> list[Formula] | None:
        g = blank_like(self.array) if self.whole_gradient is None else self.whole_gradient
        operands = [Named(self.alias or self.gradient_name, conj(g)), Named(self.name, self.array), *self._operands]
        rule = self.op and self.op.rules[position]
        if not (self.op and rule):
            return None
        is_complex = any(np.iscomplexobj(x) for x in (self.array, *self.args) if not isinstance(x, slice))
        return trace(for_users_gradients(rule, self.op) if is_complex else rule, operands, self.kwargs)

    @cached_property
    def _joint_rule(self) -> list[Formula] | None:
        return self._trace_rule(0)

    def rule(self, position: int) -> Formula:
        """What the op's rule computes for one argument."""
        assert self.op
        formulas = self._joint_rule if self.op.joint else self._trace_rule(position)
        if formulas:
            return formulas[position if self.op.joint else 0]
        return Formula(f"{self.op.name}'s rule for {self.inputs[position].name}, applied to {self.gradient_name}")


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
    sent: Array

    def __repr__(self) -> str:
        return f"<step {self.number}: {self.rule}>"

    @property
    def incoming(self) -> Array:
        return self.source.gradient

    @property
    def outgoing(self) -> Array:
        return None if self.sent is None else _shown(conj(dense(self.sent)))

    @property
    def summed_axes(self) -> tuple[int, ...]:
        added = len(self.rule_shape) - len(self.target.shape)
        return tuple(k for k, n in enumerate(self.rule_shape) if k < added or n != self.target.shape[k - added])

    @cached_property
    def formula(self) -> Formula:
        formula, axes = self.source.rule(self.position), self.summed_axes
        if self.source.array.dtype.kind == "c" and self.target.array.dtype.kind != "c":
            formula = Formula(f"real({formula.text})", formula.names)
        if not axes:
            return formula
        axis = f", axis={axes[0] if len(axes) == 1 else axes}" if self.target.shape else ""
        return Formula(f"sum({formula.text}{axis})", formula.names)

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


def dense(gradient: Array) -> Array:
    """A gradient as one array. It works on a copy of a patch, since merging may use a patch up."""
    return whole(copy.copy(gradient)) if isinstance(gradient, Patch) else gradient


def _shown(array: Array) -> Array:
    """Values and gradients may share memory with each other and with the graph."""
    return read_only(np.asarray(array))


def _is_filling(node: Node) -> bool:
    return node.op.like in (operator.setitem, np.add.at) and node.out.size > FEW


def record(root: Node, array: Array, seed: Array, visible: list[tuple[str, object]]) -> tuple[list[Value], list[Step]]:
    """Sweep from `root`, whose value is `array`. The values come newest first, each input after its last use."""
    nodes = ancestors([root])
    namer = Namer(visible, nodes)
    of = _values(nodes, namer)
    steps = _steps(root, seed, of)
    of[root].array, of[root].is_kept = array, True
    of[root].name = of[root].name or ("loss" if array.size == 1 else "out")
    ops = [value for value in of.values() if value.op]
    forward = list(dict.fromkeys(x for op in [*ops, of[root]] for x in (*op.inputs.values(), op)))
    invented = _name(forward, namer)
    for step in steps:  # the gradient of the `a1 @ W2` in `z2 = a1 @ W2 + b2` is best known as dz2
        is_product = step.target.op and step.target.op.like in PRODUCTS
        if step.unchanged and is_product and step.target in invented and step.target.contributions == 1:
            step.target.alias = step.source.gradient_name
    return forward[::-1], steps


@np.errstate(all="ignore")
def _steps(root: Node, seed: Array, of: dict[Node, Value]) -> list[Step]:
    """Run the engine's own sweep, and write down what crosses each edge."""
    steps: list[Step] = []
    unmasked: dict[int, bool] = {}
    room = FILLING_BYTES

    def plain_step(node: Node, g: Array, positions: Iterable[int]) -> Parts:
        for i, part in on_retained_arrays(node, g, positions):
            unmasked[i] = _all_finite(part)
            yield i, part

    def noting_step(node: Node, g: Array, positions: Iterable[int]) -> Parts:
        for i, part in masked_step(node, g, positions):
            source, target, sent = of[node], of[node].inputs[i], unbroadcast(part, node.args[i], node)
            target.contributions += 1
            kept = (
                None
                if source.whole_gradient is None and isinstance(sent, Patch)
                else copy.copy(sent)
                if isinstance(sent, Patch)
                else sent
            )
            shape = target.shape if isinstance(part, Patch) else part.shape
            was_masked = _all_finite(part) and not unmasked[i]
            steps.append(
                Step(len(steps) + 1, source, target, i, target.contributions, shape, was_masked, sent is g, kept)
            )
            yield i, sent

    masked_step = Masked(plain_step, {root: seed})
    for node, g in sweep({root: seed}, noting_step):
        room -= node.out.nbytes if _is_filling(node) else 0
        if room >= 0 or not _is_filling(node):
            of[node].whole_gradient = whole(g)
    return steps


def _all_finite(part: Array) -> bool:
    return isinstance(part, Patch) or bool(np.isfinite(part).all())


@np.errstate(all="ignore")
def _values(nodes: Iterable[Node], namer: Namer) -> dict[Node, Value]:
    of: dict[Node, Value] = {}
    constants: dict[tuple, Value] = {}
    room = FILLING_BYTES
    for node, (out, args) in replay(nodes):
        value = of[node] = Value("intermediate" if node.op.rules else "parameter", out)
        value.name = node.notes.get("name") or namer.of_node.get(node, "")
        if not node.op.rules:
            continue
        room -= out.nbytes if _is_filling(node) else 0
        if _is_filling(node) and room < 0:
            value.array, value.is_kept = blank_like(out), False
        value.op, value.args, value.kwargs = node.op, list(args), node.kwargs
        value.boxes, value.line = namer.boxes(node.scope), printable(str(node.notes.get("source", "")))
        for i in range(len(args)):
            if i in node.parents:
                parent = value.inputs[i] = of[node.parents[i]]
                value.args[i] = args[i] if parent.is_kept else parent.array
                if parent.array is None and node.parents[i] in namer.owned:
                    parent.boxes = value.boxes
                if parent.array is None or (parent.op is None and not parent.is_kept):
                    parent.array, parent.is_kept = args[i], args[i] is not blank_like(args[i]) or args[i].size <= FEW
            elif data := _constant(args[i], value, namer, constants):
                value.inputs[i] = data
        del out, args  # or a write could not be replayed in place
    return of


def _constant(arg: Array, user: Value, namer: Namer, constants: dict[tuple, Value]) -> Value | None:
    """The value for an operand that needs no gradient, unless it is a plain number or an option."""
    if not (id(arg) in NAMES or id(arg) in namer.of_object or (type(arg) is np.ndarray and arg.dtype.kind in "fciub")):
        return None
    if (id(arg),) not in constants:
        name = NAMES.get(id(arg)) or namer.of_array(arg) or ""
        fresh = Value("data", arg, name, boxes=() if name else user.boxes)
        constants[id(arg),] = constants.setdefault((content(arg), name), fresh)
    return constants[id(arg),]


def _role(op: Primitive | None, position: int) -> str:
    """What a fused op calls its argument, such as `target`."""
    code = op and op.inline and getattr(op.forward, "__code__", None)
    role = code.co_varnames[position] if code and position < code.co_argcount else ""
    return role if len(role) > 1 or role == "x" else ""  # another letter could pass for one of the user's


def _name(values: list[Value], namer: Namer) -> set[Value]:
    """Make the names unique, and return the values for which one had to be invented."""
    unnamed = {value for value in values if not value.name}
    roles = {x: _role(value.op, i) for value in values for i, x in value.inputs.items() if x.op is None}
    for value in sorted(values, key=unnamed.__contains__):
        if value in unnamed and not roles.get(value):
            stem = value.op.letter if value.op else "c" if value.kind == "data" else "p"
            value.name = namer.invent(stem)
        else:
            value.name = namer.claim(value.name or roles[value])
    names = {value.name for value in values}
    for value in values:  # the user may have both an `x` and a `dx`
        value.gradient_name = f"d({value.name})" if f"d{value.name}" in names else gradient_of(value.name)
    return unnamed
