"""Trace: run the function once on real numbers, note each op, and then undo what it changed.

Every array that can differ from call to call is a Tensor meanwhile: the arguments, `.data`, `.grad`
and all that is made of them. Backward passes run their rules on Tensors, so they are noted too.
"""

from __future__ import annotations

import copy
import linecache
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from autograd import errors, snapshots
from autograd.backward import gradients
from autograd.errors import JitError
from autograd.graph import Node, mode, no_grad, switch
from autograd.jit.program import Instruction, Program, Result, Var
from autograd.randomness import sample
from autograd.tensor import Primitive, Tensor, as_gradient, hold, wrap
from autograd.trees import leaves, rebuild, tree_map
from autograd.views import View

_OPERATORS = {  # on Python numbers, these give a Python number
    *"add subtract multiply divide floor_divide remainder negative positive power square absolute".split(),
    *"equal not_equal less less_equal greater greater_equal".split(),
}
_FIXES = {
    "printing": "Return the value, and print it outside.",
    "round()": "Use np.round, or round it outside.",
    "float()": "Use .item(), and NumPy's functions in place of math's.",
    "conversion to an ndarray": (
        "Drop np.array or np.asarray, join with np.stack, fill np.zeros_like(x), and pass in any array "
        "that is indexed by a computed value."
    ),
}
_take_part = Primitive(lambda parts, index: parts[index], name="part")


class InsideAGraph(Exception):
    """The function was handed a Tensor that gradients have yet to flow through."""


def is_array_argument(x: Any) -> bool:
    """Arrays and constant Tensors may differ on each call. Other arguments are part of the program."""
    if isinstance(x, Tensor):
        return not x.requires_grad
    return (type(x) is np.ndarray or isinstance(x, np.generic)) and x.dtype.kind in "fiub"


def trace(f: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Program:
    tracer = Tracer(getattr(f, "__globals__", None))
    try:
        with switch("tracer", tracer):
            args, kwargs = tree_map(tracer.argument, (args, kwargs))
            given = [*args, *kwargs.values()]
            before, _kept_alive = tree_map(id, given), leaves(given)
            program = tracer.finish(f(*args, **kwargs))
            program.altered = [i for i, x in enumerate(given) if tree_map(id, x) != before[i]]
            return program
    finally:
        tracer.undo()


class Handle(Tensor):
    """What `.data` gives while tracing: the owner's numbers, to read and to write."""

    __slots__ = ("owner",)
    owner: Tensor

    def peek(self) -> Any:
        self.exchange(mode.tracer.alias(self.owner.frozen(), "array"), True)
        return super().peek()

    frozen = peek

    def overwrite(self, value: Any, node: Node | None) -> None:
        if node:
            raise errors.leak("Writing into t.data", "Write into t itself, or detach the values.")
        self.owner.overwrite(value, self.owner.node)


class Tracer:
    def __init__(self, user_globals: Any) -> None:
        self.program = Program()
        # A value's id -> its variable, what eager mode would hold there, and the value, kept alive.
        self.known: dict[int, tuple[Var, str, Any]] = {}
        self.written: dict[Var, Tensor] = {}  # what may be written to: state and arguments
        self.saved: dict[Tensor, tuple[Any, Node | None]] = {}
        self.grads: dict[Tensor, Tensor | None] = {}
        self.generators: dict[int, Any] = {}  # copies to draw from, so that the real ones stay put
        self.gradient_pairs: list[tuple[Var, Var]] = []  # a gradient, and what it is the gradient of
        self.user_globals = user_globals
        self.frames: dict[FrameType, None] = {}
        self.refusal: JitError | None = None
        self.phase = "forward"

    def bind(self, value: Any, var: Var, form: str) -> Any:
        self.known[id(value)] = var, form, value
        return value

    def var(self, value: Any) -> Var:
        if id(value) not in self.known:
            self.bind(value, Var(value, "constant"), "tensor")
        return self.known[id(value)][0]

    def form(self, tensor: Tensor) -> str:
        return self.known[id(tensor.frozen())][1]

    def alias(self, value: Any, form: str) -> Any:
        """The same variable under another form."""
        return self.bind(np.asarray(value).view(), self.var(value), form)

    def argument(self, x: Any) -> Any:
        if not is_array_argument(x):
            return x
        with switch("tracer", None):
            value = np.array(x.peek() if isinstance(x, Tensor) else x)
        var = Var(value, "argument")
        value = value[()] if isinstance(x, np.generic) and x.dtype != bool else value
        self.program.arguments.append(var)
        self.written[var] = wrap(self.bind(value, var, "tensor" if isinstance(x, Tensor) else "array"))
        return self.written[var]

    # What the engine calls.

    def touch(self, tensor: Tensor) -> None:
        """A Tensor from before the trace is state. It works on a copy until `undo`."""
        with switch("tracer", None):
            if isinstance(tensor, View | Handle) or id(Tensor.peek(tensor)) in self.known:
                return
            if tensor.node and tensor.node.op:
                raise InsideAGraph
            var = Var(tensor.data, "state", tensor.name or "")
        self.saved[tensor] = tensor.exchange(self.bind(var.value.copy("K"), var, "tensor"), False), tensor.node
        self.program.state[var] = self.written[var] = tensor

    def adopt(self, value: Any, like: Tensor | None = None) -> Any:
        return self.alias(value, "tensor" if like is None else self.form(like))

    def lift(self, value: Any, node: Node | None) -> Any:
        if not isinstance(value, np.ndarray | np.generic):
            return value
        self.var(value)
        return wrap(value, node)

    def observe(self, node: Node, position: int, incoming: Any, local: Any, sent: Any) -> None:
        for gradient, of in (incoming, node.out), (sent, node.args[position]):
            if isinstance(gradient, Tensor) and (var := self.var(gradient.frozen())).source == "computed":
                self.gradient_pairs.append((var, self.var(of)))

    def apply(self, op: Primitive, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args = self._match_numbers(op, args)
        values = [arg.frozen() if isinstance(arg, Tensor) else arg for arg in args]
        forms = {self.form(arg) for arg in args if isinstance(arg, Tensor)}
        inputs = [self.var(v) if isinstance(arg, Tensor) else v for arg, v in zip(args, values, strict=True)]
        varies = op is sample or any(isinstance(x, Var) and x.source != "constant" for x in inputs)
        if any(isinstance(x, Tensor) for x in leaves(kwargs)):
            self.refuse(f"passes a traced array to {op.name} by keyword", "Pass it by position.")
        if op is sample:
            if not isinstance(args[0], np.random.Generator):
                self.refuse("draws from something other than a Generator", "Use np.random.default_rng(seed).")
            args = (self.generators.setdefault(id(args[0]), copy.deepcopy(args[0])), *args[1:])
        args = tuple(wrap(v, x.node) if isinstance(x, Tensor) else x for x, v in zip(args, values, strict=True))
        try:
            with switch("tracer", None):
                result = op(*args, **kwargs)
                value = result.frozen() if isinstance(result, Tensor) else result
        except Exception:
            if varies:  # other numbers might not fail, and no guard could tell
                self.refuse_later("fails, and the function carries on", "Catch the error outside, or test with `if`.")
            raise
        if not varies and not isinstance(result, Tensor):
            return result

        if "tensor" in forms and op.rules:
            form = "tensor"
        else:
            plain = forms == {"number"} and not any(isinstance(x, np.ndarray | np.generic) for x in inputs)
            form = "number" if plain and op.name in _OPERATORS else "array"
        if not varies:
            var = Var(value, "constant")
        elif op.inline:
            with no_grad():
                inner = op.forward(*[self._inline_operand(x, op) for x in args], **kwargs)
            var = self.var(inner.frozen() if isinstance(inner, Tensor) else inner)
        else:
            var = self._record(op, [self._operand(x, op) for x in inputs], kwargs, value, values)
        if not isinstance(result, Tensor):
            return self._constant_result(value.item() if form == "number" else value, var)
        if op.inline or (self.phase == "forward" and not var.name):
            var.name = f"{op.name}#" if var.source == "computed" else var.name
        if id(value) in self.known or isinstance(value, np.bool_):  # one object can't stand for two variables
            value = np.asarray(value).view()
            result.exchange(value, False)
            if result.node:
                result.node.out = value
        self.bind(value, var, form)
        return result

    def _inline_operand(self, x: Any, op: Primitive) -> Any:
        if isinstance(x, Tensor):
            return x.detach()
        x = snapshots.operand(x, keep=True, as_array=op.elementwise)
        return self.lift(x, None) if isinstance(x, np.ndarray) else x

    def _match_numbers(self, op: Primitive, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """What `.item()` gave is a Python number in eager mode, and so takes its partner's dtype."""
        is_number = [isinstance(arg, Tensor) and self.form(arg) == "number" for arg in args]
        dtypes = [x.dtype for x, n in zip(args, is_number, strict=True) if hasattr(x, "dtype") and not n]
        if not (op.elementwise and dtypes and any(is_number)):
            return args
        return tuple(
            x.astype(np.result_type(*dtypes, x.dtype.type(0).item())) if n else x
            for x, n in zip(args, is_number, strict=True)
        )

    def _operand(self, x: Any, op: Primitive) -> Any:
        x = x if isinstance(x, Var) else snapshots.operand(x, keep=True, as_array=op.elementwise)
        if isinstance(x, np.ndarray):
            return self.var(x)  # a large one has a single snapshot, and so a single variable
        return Var(x, "constant") if isinstance(x, np.generic) else x

    def _record(self, op: Primitive | None, args: list[Any], kwargs: dict[str, Any], value: Any, operands: Any) -> Var:
        frame: Any = sys._getframe()
        in_backward = False
        while frame.f_code is not trace.__code__:
            in_backward = in_backward or frame.f_code is gradients.__wrapped__.__code__  # type: ignore[attr-defined]
            if frame.f_globals is self.user_globals:
                self.frames[frame] = None
            frame = frame.f_back
        self.phase = "backward" if in_backward else "forward" if self.phase == "forward" else "update"
        var = Var(np.asarray(value) if isinstance(value, bool | int | float) else value)
        parts, operands = ([x for x in leaves(xs) if isinstance(x, np.ndarray)] for xs in (value, operands))
        aliases = any(np.may_share_memory(part, operand) for part in parts for operand in operands)
        self.program.instructions.append(Instruction(op, args, kwargs, op and var, self.phase, aliases))
        return var

    def _constant_result(self, value: Any, var: Var) -> Any:
        """What an op without rules returns, with a Tensor for each array or number in it."""
        if isinstance(value, list | tuple):
            parts = [(x, self._record(_take_part, [var], {"index": i}, x, value)) for i, x in enumerate(value)]
            return getattr(value, "_make", type(value))([self._constant_result(*part) for part in parts])
        if not isinstance(var.value, np.ndarray | np.generic) or var.dtype.kind not in "fiub":
            self.refuse("computes something that is not an array of real numbers", "Do that outside.")
        form = "number" if type(value) in (bool, int, float) else "array"
        fresh = value if isinstance(value, np.generic) and var.dtype != bool else np.asarray(value).view()
        return wrap(self.bind(copy.copy(fresh) if id(fresh) in self.known else fresh, var, form))

    def reveal(self, tensor: Tensor, convert: Callable[[Any], Any], how: str) -> Any:
        value = tensor.frozen()
        var = self.var(value)
        if var.source == "constant":
            return convert(value)
        if how == "numpy()":
            return wrap(self.alias(value, "array"))
        if how == "item()":
            number = tensor.detach().reshape(()).astype(type(value.item()))
            return wrap(self.bind(np.asarray(number.frozen()).view(), self.var(number.frozen()), "number"))
        answer = convert(value)
        if convert in (bool, operator.index) or how == "int()":
            seen = tensor.detach().reshape(()).astype(type(answer), copy=False)
            self._record(None, [self.var(seen.frozen()), answer], {}, None, ())
        else:
            self.refuse_later(f"needs the numbers of a traced array for {how}", _FIXES.get(how, "Return it."))
        return answer

    def get_data(self, tensor: Tensor) -> Tensor:
        handle = hold(None, None, Handle)
        handle.owner = tensor
        handle.peek()
        return handle

    def get_grad(self, tensor: Tensor) -> Tensor | None:
        tensor.frozen()
        if tensor not in self.grads:
            old = None if tensor.stored_grad is None else Var(np.array(tensor.stored_grad, order="C"), "gradient")
            self.grads[tensor] = wrap(self.bind(old.value, old, "array")) if old else None
            if tensor in self.saved:
                self.program.old_grads.append((tensor, old))
        return self.grads[tensor]

    def set_grad(self, tensor: Tensor, gradient: Any) -> None:
        tensor.frozen()
        if gradient is None:
            self.grads[tensor] = None
        elif gradient is not self.grads.get(tensor):
            gradient = as_gradient(gradient, tensor, "t.grad = gradient")
            value = gradient.frozen() if isinstance(gradient, Tensor) else gradient
            self.grads[tensor] = wrap(self.alias(value, "array"))

    def refuse(self, problem: str, fix: str) -> NoReturn:
        raise self._error(problem, fix)

    def refuse_later(self, problem: str, fix: str) -> None:
        """Refuse only if the function returns, since this may be on the way to the user's own error."""
        self.refusal = self.refusal or self._error(problem, fix)

    def _error(self, problem: str, fix: str) -> JitError:
        frame: Any = sys._getframe()
        while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in ("autograd", "nn", "numpy"):
            frame = frame.f_back
        file, line = frame.f_code.co_filename, frame.f_lineno
        return JitError(f"jit: {file}, line {line} {problem}. {fix}\n    {linecache.getline(file, line).strip()}")

    # The end of the trace.

    def finish(self, returned: Any) -> Program:
        if self.refusal:
            raise self.refusal
        program = self.program
        program.returned = rebuild(returned, [self._result(x) for x in leaves(returned)])
        for var, tensor in self.written.items():
            if tensor.node is not self.saved.get(tensor, (None, None))[1]:
                raise JitError(
                    f"jit: the function changes whether {tensor.name or 'a Tensor that outlives it'} needs a gradient. "
                    "Freeze parameters outside, and update running values under no_grad()."
                )
            if (new := self.var(tensor.frozen())) is not var:
                program.writes[var] = new
        program.new_grads = [(t, self._grad_var(t)) for t in self.grads if t in self.saved]
        self._name_after_locals()
        return program

    def _name_after_locals(self) -> None:
        for frame in self.frames:
            for name, x in list(frame.f_locals.items()):
                if type(x) is Tensor and x not in self.saved and id(x.frozen()) in self.known:
                    var = self.var(x.frozen())
                    var.name = x.name or (name if not var.is_named else var.name)
        for gradient, of in self.gradient_pairs:  # one array may be the gradient of several
            if of.is_named or not (gradient.gradient_of and gradient.gradient_of.is_named):
                gradient.gradient_of = of

    def _grad_var(self, tensor: Tensor) -> Var | None:
        gradient = self.grads.get(tensor)
        return None if gradient is None else self.var(gradient.frozen())

    def _result(self, x: Any) -> Any:
        if isinstance(x, np.ndarray):
            result = Result(Var(np.array(x), "constant"), "array")
        elif not isinstance(x, Tensor) or (x.frozen() is not None and x in self.saved):
            if not isinstance(x, Tensor | np.generic) and type(x) not in snapshots.IMMUTABLE:
                raise JitError(
                    f"jit: the function returns a {type(x).__name__}. Return arrays, Tensors and numbers, "
                    "alone or in tuples, lists and dicts."
                )
            return x
        else:
            var = self.var(x.frozen())
            is_scalar = isinstance(x.frozen(), np.generic) or isinstance(var.value, np.bool_)
            form = "scalar" if self.form(x) == "array" and is_scalar else self.form(x)
            result = Result(var, form, x.requires_grad, x.finished)
            result.grad = None if x.finished else self._grad_var(x)
        self.program.results.append(result)
        return result

    def undo(self) -> None:
        for tensor, (before, node) in self.saved.items():
            tensor.exchange(*before)
            if tensor.node is not node:
                tensor.stand_for(node)
        self.frames.clear()
