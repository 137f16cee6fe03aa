"""Making the record of a backward pass: its values, its steps and their names."""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from autograd.backward import Parts, on_retained_arrays, sweep
from autograd.engine.bundles import pick
from autograd.engine.cache import blank_like, replay
from autograd.engine.masks import Masked
from autograd.engine.members import NAMES
from autograd.engine.sums import Patch, unbroadcast, whole
from autograd.graph import Array, Node, ancestors
from autograd.ops.indexing import FEW
from autograd.tensor import Primitive
from autograd.viz.faults import not_finite
from autograd.viz.formulas import NUMPY
from autograd.viz.names import Namer, content, gradient_of, printable
from autograd.viz.numerals import size_of
from autograd.viz.values import Step, Value

# A loop that fills an array has a value and a gradient of the whole array at each turn. Keep only this much of each.
FILLING_BYTES = 16 << 20
PRODUCTS = np.matmul, np.dot, np.multiply


def _is_filling(node: Node) -> bool:
    return node.op.like in (operator.setitem, np.add.at) and node.out.size > FEW


def record(root: Node, array: Array, seed: Array, visible: list[tuple[str, object]]) -> tuple[list[Value], list[Step]]:
    """Sweep from `root`, whose value is `array`. The values come newest first, each input after its last use."""
    nodes = ancestors([root])
    namer = Namer(visible, nodes)
    of = _values(nodes, namer)
    _merge_lone_outputs(of)
    steps = _steps(root, seed, of)
    of[root].array, of[root].is_kept = array, True
    of[root].name = of[root].name or ("loss" if array.size == 1 else "out")
    ops = [value for value in of.values() if value.op]
    forward = list(
        dict.fromkeys(x for op in [*ops, of[root]] for x in (*op.inputs.values(), *op.siblings.values(), op))
    )
    _name(forward, namer)
    for step in steps:  # the gradient of the `a1 @ W2` in `z2 = a1 @ W2 + b2` is best known as dz2
        is_product = step.target.op and step.target.op.like in PRODUCTS
        if step.unchanged and is_product and step.target.is_invented and step.target.contributions == 1:
            step.target.alias = step.source
    return forward[::-1], steps


def _merge_lone_outputs(of: dict[Node, Value]) -> None:
    """If only one of an op's outputs is used, as in `eigh(A)[0]`, the op and the picking of it are one value."""
    picks = defaultdict(list)
    for node in (node for node in of if node.op is pick):
        picks[node.parents[0]].append(node)
    for node, (picked, *others) in picks.items():
        if not others:
            whole_op, value = of[node], of[picked]
            outputs, value.output = whole_op.array, picked.kwargs["index"]
            value.op, value.args, value.kwargs, value.inputs = node.op, whole_op.args, node.kwargs, whole_op.inputs
            value.siblings = {
                i: dataclasses.replace(value, array=x, name="", output=i, time=-1, siblings={})
                for i, x in enumerate(outputs)
                if i != value.output
            }
            of[node] = value


@np.errstate(all="ignore")
def _steps(root: Node, seed: Array, of: dict[Node, Value]) -> list[Step]:
    """Run the engine's own sweep, and write down what crosses each edge."""
    steps: list[Step] = []
    unmasked: dict[int, int] = {}
    room = FILLING_BYTES

    def plain_step(node: Node, g: Array, positions: Iterable[int]) -> Parts:
        for i, part in on_retained_arrays(node, g, positions):
            unmasked[i] = _count_not_finite(part)
            yield i, part

    def noting_step(node: Node, g: Array, positions: Iterable[int]) -> Parts:
        for i, part in masked_step(node, g, positions):
            source, target, sent = of[node], of[node.parents[i]], unbroadcast(part, node.args[i], node.op)
            if source is not target:
                target.contributions += 1
                is_patch, was_masked = isinstance(sent, Patch), _count_not_finite(part) < unmasked[i]
                kept = sent if not is_patch else None if source.whole_gradient is None else copy.copy(sent)
                shape, number = target.shape if is_patch else part.shape, len(steps) + 1
                steps.append(Step(number, source, target, i, target.contributions, shape, was_masked, sent is g, kept))
                target.noise = max(target.noise, _noise(source, g, sent))
            yield i, sent

    masked_step = Masked(plain_step, {root: seed})
    for node, g in sweep({root: seed}, noting_step):
        room -= node.out.nbytes if _is_filling(node) else 0
        if (room >= 0 or not _is_filling(node)) and of[node].whole_gradient is None:
            of[node].whole_gradient = whole(g)
    return steps


def _noise(source: Value, g: Array, sent: Array) -> float:
    """Terms of the size of `g` may have cancelled. And the noise in `g` is passed on in proportion."""
    if isinstance(sent, Patch):
        return source.noise
    size, eps = size_of(g), float(np.finfo(sent.dtype).eps)
    sums = sent.size < g.size or not (source.op and (source.op.elementwise or source.op.moves))
    noise = source.noise * size_of(sent) / size + min(32 * eps, 1e-3) * size * sums if size else 0
    return noise if np.isfinite(noise) else 0


def _count_not_finite(part: Array) -> int:
    return 0 if isinstance(part, Patch) else int(np.count_nonzero(not_finite(part)))


@np.errstate(all="ignore")
def _values(nodes: Iterable[Node], namer: Namer) -> dict[Node, Value]:
    of: dict[Node, Value] = {}
    constants: dict[tuple, Value] = {}
    room = FILLING_BYTES
    for node, (out, args) in replay(nodes):
        value = of[node] = Value("intermediate" if node.op.rules else "parameter", out)
        value.time, value.name = node.time, node.notes.get("name") or namer.of_node.get(node, "")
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
            elif data := _constant(args[i], value, node.parents.values(), namer, constants):
                value.inputs[i] = data
        del out, args  # or a write could not be replayed in place
    return of


def _constant(
    arg: Array, user: Value, parents: Iterable[Node], namer: Namer, constants: dict[tuple, Value]
) -> Value | None:
    """The value for an operand that needs no gradient, unless it is a plain number or an option."""
    if not (id(arg) in NAMES or id(arg) in namer.of_object or (type(arg) is np.ndarray and arg.dtype.kind in "fciub")):
        return None
    if (key := (id(arg), user.boxes)) not in constants:
        name = NAMES.get(id(arg)) or namer.of_array(arg) or ""
        is_input = not any(x.kind == "data" for x in user.inputs.values()) and not any(x.parents for x in parents)
        is_inside = name.startswith(f"{user.boxes[-1].path}.") if name and user.boxes else not is_input
        fresh = Value("data", arg, name, boxes=user.boxes if is_inside else ())
        constants[key] = constants.setdefault((content(arg), name, () if name else fresh.boxes), fresh)
    return constants[key]


def _role(op: Primitive | None, position: int) -> str:
    """What a fused op calls its argument, such as `target`."""
    code = op and op.inline and getattr(op.forward, "__code__", None)
    role = code.co_varnames[position] if code and position < code.co_argcount else ""
    return role if len(role) > 1 or role == "x" else ""  # another letter could pass for one of the user's


def _name(values: list[Value], namer: Namer) -> None:
    """Make the names unique, and invent those that are missing."""
    unnamed = {value for value in values if not value.name}
    roles = {x: _role(value.op, i) for value in values for i, x in value.inputs.items() if x.op is None}
    for value in sorted(values, key=unnamed.__contains__):
        if value in unnamed and not roles.get(value):
            stem = value.op.letter if value.op else "c" if value.kind == "data" else "p"
            value.name = namer.invent(stem)
        else:
            value.name = namer.claim(value.name or roles[value])
    names = {value.name for value in values}
    shadowed = frozenset(names & NUMPY.keys())
    for number, value in enumerate(values):
        value.number, value.is_invented, value.shadowed = number, value in unnamed, shadowed
        is_taken = f"d{value.name}" in names  # the user may have both an `x` and a `dx`
        value.gradient_name = f"d({value.name})" if is_taken else gradient_of(value.name)
