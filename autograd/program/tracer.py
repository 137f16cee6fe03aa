"""The tracer: run a function once on real numbers, and note each op in a flat `Program`.

Every array that could differ from call to call is a Tensor meanwhile: the arguments, `.data`, `.grad` and
all that is made of them. The values in the graph are too, so backward passes are noted like anything else.
Tensors from before the trace are left alone. The function works on private twins of them.
"""

from __future__ import annotations

import copy
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from types import FrameType
from typing import NoReturn
from weakref import ref

import numpy as np

from autograd.backward import Gradients, Parts, Step, Wanted
from autograd.engine import frames, inputs
from autograd.engine.bundles import nodes_of, pick
from autograd.engine.errors import JitError
from autograd.engine.interpreters import Nested
from autograd.engine.modes import run_with
from autograd.engine.observers import is_ordinary
from autograd.engine.snapshots import blank
from autograd.engine.storage import Storage
from autograd.engine.trees import leaves
from autograd.engine.views import View
from autograd.graph import Array, Node, Options, clock, recording
from autograd.ops.indexing import FEW
from autograd.ops.randomness import sample
from autograd.ops.shapes import shaped
from autograd.program.program import Instruction, Program, Var, guard
from autograd.program.stand_ins import (
    Shadow,
    TracedArray,
    TracedNumber,
    TracedValues,
    Unrepeatable,
    match_numbers,
    result_kind,
)
from autograd.tensor import Primitive, Tensor, wrap

MOST_NAMED = 400  # instructions. Nobody reads a longer program, so later ones need not find their names
_ON_PART_OF_AN_ARRAY = operator.getitem, operator.setitem, np.add.at
_FIXES = {
    "printing": "Return the value, and print it outside.",
    "round()": "Use np.round, or round it outside.",
    "float()": "Use .item(), and NumPy's functions in place of math's, or wrap the function in autograd.adapt.",
    "conversion to an ndarray": (
        "Drop np.array or np.asarray, join with np.stack, fill np.zeros_like(x), and pass in any array "
        "that is indexed by a computed value. autograd.adapt(f) does the first three for you."
    ),
    "a write into a local or captured ndarray": (
        "Write a = a + x, start from np.zeros_like(x), or keep lasting state in a Tensor. "
        "For a local one, autograd.adapt(f) will do."
    ),
}


class Tracer(Nested):
    def __init__(self, inline: bool = True) -> None:
        """With `inline`, an op that is made of others is noted as those."""
        super().__init__()
        self.inline, self.since = inline, next(clock)
        self.program = Program()
        self.known: dict[
            int, tuple[Var, Array]
        ] = {}  # a value's id -> its variable, and what stops the id being reused
        self.layouts: dict[tuple, np.ndarray] = {}
        self.twins: dict[int, tuple[Tensor, Tensor]] = {}  # by the original's id: it, kept alive, and its twin
        self.generators: dict[int, np.random.Generator] = {}  # copies to draw from, so that the real ones stay put
        self.gradient_pairs: list[tuple[Var, Var]] = []  # a gradient, and what it is the gradient of
        self.frames: dict[FrameType, None] = {}  # the user's, whose variables give names
        self.refusal: JitError | None = None
        self.phase = "forward"
        self.has_witness = False

    def bind(self, value: Array, var: Var) -> Array:
        key, known = id(value), self.known
        is_large = type(value) is np.ndarray and value.size > FEW and var.source == "computed"
        known[key] = var, ref(value, lambda _: known.pop(key, None)) if is_large else value
        return value

    def var(self, x: Array) -> Var:
        """The variable for a Tensor or a value. What the tracer has not seen being made is a constant."""
        value = self.stand_in(x)._storage.read() if isinstance(x, Tensor) else x
        if id(value) not in self.known:
            self.bind(value, Var(value, "constant"))
        return self.known[id(value)][0]

    def varies(self, value: object) -> bool:
        return id(value) in self.known and self.known[id(value)][0].source != "constant"

    def argument(self, x: Array) -> Tensor:
        """What to pass to the function in place of an array or a constant Tensor."""
        value = np.array(self.outside(Tensor.numpy, x) if isinstance(x, Tensor) else x)
        var = Var(value, "argument")
        value = value[()] if isinstance(x, np.generic) and x.dtype != bool else value
        self.program.arguments.append(var)
        return wrap(self.bind(value, var), kind=Tensor if isinstance(x, Tensor) else TracedArray)

    # Tensors and their numbers.

    def stand_in(self, tensor: Tensor) -> Tensor:
        """The Tensor itself if the traced function made it, and otherwise its twin."""
        return tensor if tensor._storage.born > self.since else self.twin_of(tensor)

    def twin_of(self, tensor: Tensor) -> Tensor:
        if id(tensor) not in self.twins:
            self.twins[id(tensor)] = tensor, self._twin(tensor)
        return self.twins[id(tensor)][1]

    def _twin(self, tensor: Tensor) -> Tensor:
        if isinstance(storage := tensor._storage, View):
            return run_with(recording, storage.is_recorded, storage.path.follow, storage.base)
        if tensor.node and tensor.node.op.rules:
            raise Unrepeatable("gradients have to flow through it")
        value = self.outside(lambda: tensor.detach().copy("K").storage.read())
        var = Var(value, "state", tensor.name or "")
        self.program.state[var] = tensor
        twin = wrap(self.bind(value, var), tensor.node, TracedArray if tensor._stands_in else Tensor)
        twin._storage = Shadow(self, value, original=tensor)
        return twin

    def storage_of(self, tensor: Tensor) -> Storage:
        tensor = self.stand_in(tensor)
        if type(storage := tensor._storage) is Storage:
            tensor._storage = Shadow(self, storage.value)
            tensor._storage.written, tensor._storage.grad = storage.written, storage.grad
            tensor._storage.born = storage.born
        return tensor._storage

    def reveal(self, value: Array, convert: Callable[[Array], object], how: str) -> Array:
        """Python asks for the numbers. It gets a stand-in, or the true answer along with a guard on it."""
        if not self.varies(value):
            return convert(value)
        if how == "numpy()":
            return wrap(value, kind=TracedArray)
        if how == "item()" and value.dtype != bool:
            return wrap(wrap(value).reshape(()).astype(type(value.item())).storage.read(), kind=TracedNumber)
        answer = convert(value)
        if convert in (bool, operator.index) or how in ("int()", "item()", "a look-up"):
            seen = shaped(wrap(value), ()).astype(type(answer), copy=False)
            self.note(guard, [self.var(seen), answer], {}, np.True_, ())
        else:
            self.refuse_later(f"needs the numbers of a traced array for {how}", _FIXES.get(how, "Return it."))
        return answer

    # Ops.

    def apply(self, op: Primitive, args: Sequence[Array], kwargs: Options) -> Array:
        if not (self.has_witness and (profile := sys.getprofile())):
            return self.trace(op, args, kwargs)
        sys.setprofile(None)  # it would slow each op down, and has nothing to see here
        try:
            return self.trace(op, args, kwargs)
        finally:
            sys.setprofile(profile)

    def trace(self, op: Primitive, args: Sequence[Array], kwargs: Options) -> Array:
        args, values, operands, varies = [*match_numbers(op, args)], [], [], op is sample
        for i, x in enumerate(args):
            var = None
            if isinstance(x, Tensor):
                args[i] = self.stand_in(x)
                var = self.var(x := args[i]._storage.read())
                varies = varies or var.source != "constant"
            values.append(x)
            operands.append(var)
        if not (varies or any(operands)):
            return self.outer.apply(op, args, kwargs)
        if kwargs and any(isinstance(x, Tensor) for x in leaves(kwargs)):
            self.refuse(f"passes a traced array to {op.name} by keyword", "Pass it by position.")
        result = self._run(op, args, kwargs, varies)
        if not varies and not op.rules:
            return result
        kind, nodes = result_kind(op, args), nodes_of(result)
        if varies and op.inline and self.inline:
            inner = run_with(recording, False, op.forward, *[self._inline_operand(x, op) for x in args], **kwargs)
            result = self._as_result(result, inner, kind, op.name)
        elif varies:
            listed = [var or self._operand(x, op) for var, x in zip(operands, args, strict=True)]
            var = self.note(op, listed, kwargs, _values_in(result), values)
            result = self._as_result(result, var, kind, op.name if self.phase == "forward" and op.rules else "")
        elif not nodes and isinstance(result, Tensor):
            result = wrap(result._storage.read(), kind=kind)
        if nodes:
            self._keep_for_rules(nodes, values, result)
            nodes[0].notes["operands"] = {parent: operands[i] for i, parent in nodes[0].parents.items()}
        return result

    def _run(self, op: Primitive, args: list[Array], kwargs: Options, varies: bool) -> Array:
        if op is sample:
            if not isinstance(args[0], np.random.Generator):
                self.refuse("draws from something other than a Generator", "Use np.random.default_rng(seed).")
            args = [self.generators.setdefault(id(args[0]), copy.deepcopy(args[0])), *args[1:]]
        try:
            if op.is_plain and is_ordinary(self.outer):
                return self.outer.apply(op, args, kwargs)
            plain = [wrap(x._storage.read(), x.node) if isinstance(x, Tensor) else x for x in args]
            return self.outside(self.outer.apply, op, plain, kwargs)
        except Exception:
            if varies:  # other numbers might not fail, and no guard could tell
                self.refuse_later("fails, and the function carries on", "Catch the error outside, or test with `if`.")
            raise

    def _keep_for_rules(self, nodes: list[Node], values: list[Array], result: Array) -> None:
        node = nodes[0]
        out, read = _values_in(result), [values[i] if i in node.parents else x for i, x in enumerate(node.args)]
        if node.op.like in _ON_PART_OF_AN_ARRAY and 0 in node.parents:  # or a loop over rows would keep each version
            read[0] = blank(read[0].shape, read[0].dtype)
            out = out if node.op.like is operator.getitem else read[0]
            node.args[0], node.out = read[0], out
        node.cache = TracedValues(out, read)
        for picked, x in zip(nodes[1:], (x for x in leaves(result) if x.node), strict=False):
            picked.cache = TracedValues(_values_in(x), picked.args)

    def _inline_operand(self, x: Array, op: Primitive) -> Array:
        if isinstance(x, Tensor):
            return x.detach()
        x = inputs.operand(x, op, keep=True)
        return wrap(x) if isinstance(x, np.ndarray) else x

    def _operand(self, x: Array, op: Primitive) -> Array:
        x = inputs.operand(x, op, keep=True)  # a large array has a single snapshot, and so a single variable
        return self.var(x) if isinstance(x, np.ndarray) else Var(x, "constant") if isinstance(x, np.generic) else x

    def note(self, op: Primitive, args: list, kwargs: Options, value: Array, operands: Sequence[Array]) -> Var:
        if len(self.program.instructions) < MOST_NAMED and self.phase != "backward":
            self.frames.update(dict.fromkeys(frames.user_frames()))
        parts = [x for x in leaves(value) if type(x) is np.ndarray]
        views = [x for x in parts if x.base is not None or any(x is y for y in operands)]
        aliases = any(np.may_share_memory(x, y) for x in views for y in leaves(operands) if type(y) is np.ndarray)
        var = Var(np.asarray(value) if isinstance(value, (bool, int, float)) else self._without_numbers(value))
        self.program.instructions.append(Instruction(op, args, kwargs, var, self.phase, aliases))
        return var

    def _without_numbers(self, value: Array) -> Array:
        """A program needs only a large value's layout, so one array can stand for all that are laid out alike."""
        if type(value) is not np.ndarray or value.size <= FEW or not self.inline:
            return value
        return self.layouts.setdefault((value.shape, value.strides, value.dtype), value)

    def _as_result(self, result: Array, source: Array, kind: type[Tensor], name: str) -> Array:
        """An op's result, with a Tensor for each array in it. `source` is its variable, or a result that equals it."""
        if issubclass(type(result), (list, tuple)):  # isinstance would ask a Tensor what it stands for
            parts = [_values_in(x) for x in result]
            if isinstance(source, Var):
                source = [self.note(pick, [source], {"index": i}, x, parts) for i, x in enumerate(parts)]
            return getattr(result, "_make", type(result))(
                [self._as_result(x, each, kind, name) for x, each in zip(result, source, strict=True)]
            )
        var, value = source if isinstance(source, Var) else self.var(source), _values_in(result)
        if not isinstance(var.value, (np.ndarray, np.generic)) or var.dtype.kind not in "fciub":
            self.refuse("computes something that is not an array of numbers", "Do that outside.")
        if name and var.source == "computed":
            var.name = f"{name}#"
        if type(value) in (bool, int, float, complex):
            kind = TracedNumber
        if id(value) in self.known or type(value) in (bool, int, float, complex, np.bool_):
            value = np.asarray(value).view()  # one object can't stand for two variables
        self.bind(value, var)
        if isinstance(result, Tensor) and result.node:
            result._storage.value = value
            return result
        result = wrap(value, kind=kind)
        return bool(result) if kind is TracedNumber and var.dtype == bool else result  # only True itself `is True`

    def gradients(self, seeds: Gradients, step: Step, wanted: Wanted, masked: bool = False) -> Gradients:
        values: dict[Node, Var] = {}

        def pair(g: object, node: Node) -> None:
            if isinstance(g, Tensor) and node in values and self.var(g).source == "computed":
                self.gradient_pairs.append((self.var(g), values[node]))

        def naming_step(node: Node, g: Array, positions: Iterable[int]) -> Parts:
            pair(g, node)
            values.update(node.notes.get("operands", ()))
            return step(node, inputs.as_tensor(g), positions)

        self.name_after_locals()
        self.phase = "backward"
        found = self.outer.gradients(seeds, naming_step, wanted, masked)
        self.phase = "update"
        for node, g in found.items():
            pair(g, node)
        return {node: self.as_gradient(g) for node, g in found.items()}

    def as_gradient(self, g: Array) -> Tensor:
        """Each gets a Tensor of its own, as it would an array."""
        if isinstance(g, Tensor) and g.node:
            return g
        return wrap(g.storage.read() if isinstance(g, Tensor) else np.array(g), kind=TracedArray)

    def name_after_locals(self) -> None:
        """Then forget the functions that have returned, or their Tensors would seem held, and to want gradients."""
        for frame in self.frames:
            for name, x in frames.local_variables(frame):
                if isinstance(x, Tensor) and x._storage.born > self.since and id(x._storage.value) in self.known:
                    var = self.var(x._storage.value)
                    if var.source == "computed":
                        var.name = x.name or (name if not var.is_named else var.name)
        self.frames = {frame: None for frame in frames.user_frames() if frame in self.frames}

    def close(self) -> None:
        """Let go of all that was met. The Tensors of the trace point back here, which would keep it alive."""
        self.known.clear()
        self.twins, self.frames, self.layouts, self.gradient_pairs, self.program = {}, {}, {}, [], Program()

    def refuse(self, problem: str, fix: str) -> NoReturn:
        raise _error(problem, fix)

    def refuse_later(self, problem: str, fix: str) -> None:
        """Refuse only if the function returns, since this may be on the way to the user's own error."""
        self.refusal = self.refusal or _error(problem, fix)


def _error(problem: str, fix: str) -> JitError:
    file, line, code = frames.user_line()
    return JitError(f"jit: {file}, line {line} {problem}. {fix}\n    {code}")


def _values_in(result: Array) -> Array:
    if type(result) is tuple:
        return tuple(map(_values_in, result))
    return result._storage.read() if isinstance(result, Tensor) else result
