"""Emit: write a program out as one straight-line NumPy function."""

from __future__ import annotations

import keyword
import operator
import re
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.engine.cache import IN_PLACE
from autograd.engine.threads import SLOW, is_worth_sharing
from autograd.jit.memory import Memory
from autograd.ops.randomness import sample
from autograd.program.notation import ATOM, SIGN, Expression, Notation, numpy_name
from autograd.program.program import Instruction, Program, Var, guard
from autograd.tensor import Primitive

REDUCTIONS: dict[object, str] = {np.sum: "np.add.reduce", np.max: "np.maximum.reduce", np.min: "np.minimum.reduce"}
_SCALAR_ARITHMETIC = np.add, np.subtract, np.multiply, np.divide, np.power
_NUMBER_NAMES = {0: "zero", 1: "one", 2: "two", 0.5: "half", -1: "minus_one"}
_RESERVED = "np step range float int bool slice abs".split()


class Names:
    """Gives each variable an identifier of its own. A `#` in a wish stands for a running number."""

    def __init__(self) -> None:
        self.given: dict[Any, str] = {}
        self.taken = {*keyword.kwlist, *_RESERVED}
        self.counts: Counter[str] = Counter()

    def new(self, wish: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wish).strip("_")  # a user's name can't bring in code
        stem = stem if stem[:1].isalpha() else f"x{stem}"
        name = None if wish.endswith("#") else stem
        while name is None or name in self.taken:
            self.counts[stem] += 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{self.counts[stem]}"
        self.taken.add(name)
        return name

    def __getitem__(self, var: Var) -> str:
        if var not in self.given:
            of = var.gradient_of
            wish = f"d{self[of]}" if of and of is not var and not of.gradient_of else var.name
            self.given[var] = self.new(wish or ("constant#" if var.source == "constant" else "t#"))
        return self.given[var]


class Emitter(Notation):
    """Builds `source`, and the `namespace` that holds what the source can't spell out."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.memory = Memory(program, self.fills)
        self.names = Names()
        self.namespace: dict[str, Any] = {"np": np}
        self.setup: list[str] = []  # runs once
        self.body: list[str] = []  # runs on each call
        self.declared: dict[Any, str] = {}
        self.fixed_views: dict[Var, np.ndarray] = {}  # each with a blank array that lies as it does
        self.python_writes = program.writes  # those that are not made by native code
        self.listing: Callable[[], str] = str  # gives comments on what the source calls
        self.phase = ""
        self.calls_numpy = False
        self.first_write = sys.maxsize  # the line of the body that first changes something that outlives the call

        parameters = [self.names[var] for var in program.inputs]
        for var in program.state:
            self.names[var]
        self.emit_all()
        self.emit_ending()
        held = [f"{name}: {_describe(x)}" for name, x in self.namespace.items() if isinstance(x, np.ndarray)]
        header = ["# Held from call to call:", *(f"#   {line}" for line in held)] if held else []
        function = [f"def step({', '.join(parameters)}):", *(f"    {line}".rstrip() for line in self.body)]
        self.source = "\n".join([*header, *self.setup, "", "", *function]).strip() + "\n"

    def fills(self, step: Instruction) -> bool:
        """Whether the instruction can write its result into a given array."""
        if not getattr(step.out.value, "shape", ()):
            return False  # operators on a scalar cost a fifth of what they do on a 0-d array
        if step.like is np.dot:
            return step.out.dtype.kind == "f"
        if step.like is np.concatenate:
            return all(x.dtype == step.out.dtype for x in step.reads)
        return step.is_ufunc or step.like in (*REDUCTIONS, np.matmul)

    def emit_all(self) -> None:
        for step in self.program.instructions:
            self.emit(step)

    def emit(self, step: Instruction) -> None:
        self.mark(step.phase)
        self.calls_numpy = True
        if step.op is guard:
            value, expected = self.spell(step.args[0]), step.args[1]
            failed = f"not {value}" if expected is True else value if expected is False else f"{value} != {expected}"
            self.body += [f"if {failed}:", "    return None  # this call takes another path than the traced one"]
            return
        if step.like is np.transpose and step.kwargs["axes"] is None and step.out not in self.program.outputs:
            self.names.given[step.out] = self.expression(step)  # `x.T` reads best where it is used
            return
        if step.is_view and step.out.shape and self.has_address(step.args[0]) and self.fix_view(step):
            operand = self.memory.home.get(step.args[0], step.args[0])
            self.setup.append(f"{self.names[step.out]} = {self.expression(step, operand)}")  # it never moves
            return
        expression = self.in_place(step) or self.expression(step) + ".copy()" * (step in self.memory.copies)
        if self.memory.home.get(step.out, step.out).source == "state":
            self.names.given[step.out] = self.spell(self.memory.home[step.out])
            self.first_write = min(self.first_write, len(self.body))
            self.body.append(expression)
            return
        name = self.names[step.out]
        self.body.append(f"{name} = {expression}")
        if step.may_change_shape:
            test = f"np.shape({name}) != {step.out.shape} or np.result_type({name}) != {self.spell(step.out.dtype)}"
            self.body += [f"if {test}:", "    return None  # the size depends on the data"]

    def in_place(self, step: Instruction) -> str | None:
        if not self.memory.takes_over(step):
            return None
        function = self.hold(IN_PLACE[step.like], IN_PLACE[step.like].__name__)
        return _call(function, self.listed(step.args), *(f"{key}={self.spell(x)}" for key, x in step.kwargs.items()))

    def has_address(self, var: Var) -> bool:
        return var.source in ("state", "constant") or var in self.memory.home or var in self.fixed_views

    def fix_view(self, step: Instruction) -> bool:
        """Note a view of memory that never moves, unless it is a reshape that would have to copy."""
        var, *index = step.args
        if var.source == "constant":
            var.value = np.array(var.value)  # a broadcast one has gaps
        blank = self.fixed_views[var] if var in self.fixed_views else np.empty_like(var.value)
        window = blank[tuple(index)] if step.like is operator.getitem else step.op.forward(blank, **step.kwargs)
        if np.may_share_memory(window, blank):
            self.fixed_views[step.out] = window
        return step.out in self.fixed_views

    def mark(self, phase: str) -> None:
        phase = "result" if phase == "update" and not self.program.writes else phase
        if phase != self.phase:
            self.body += [""] * bool(self.body) + [f"# {phase}"]
            self.phase = phase

    def expression(self, step: Instruction, home_of_operand: Var | None = None) -> str:
        op, options, home = step.op, step.kwargs, self.memory.home.get(step.out)
        out = [f"out={self.spell(home)}"] if home else []
        if _is_scalar_arithmetic(step) and (short := self.with_symbol(op, step.args)):
            return short.text
        args = self.typed_operands(step) if step.is_ufunc else [home_of_operand or step.args[0], *step.args[1:]]
        if not all(map(str.isidentifier, options)):
            return self.as_call(op, args, {}, f"**{self.hold(options, 'options#')}").text
        if op is sample:
            keywords = [f"{key}={self.spell(x)}" for key, x in options.items() if key != "method"]
            method = f"{self.spell(args[0])}.{options['method']}"
            return f"np.asarray({_call(method, *map(self.spell, args[1:]), *keywords)})"
        call = self.quicker_call(step, self.spell(args[0]), out) or self.as_call(op, args, options, *out).text
        if step.like is np.count_nonzero and not step.out.shape:
            return f"np.intp({call})"
        may_be_a_number = not (op.rules or step.is_ufunc) and hasattr(step.out.value, "shape")
        return f"np.asarray({call})" if may_be_a_number else call

    def quicker_call(self, step: Instruction, first: str, out: list[str]) -> str | None:
        """The same as NumPy's usual function, with less Python on the way."""
        if step.like is np.max and out and _in_short_rows(step):  # one call for all the rows, not one for each
            starts = self.hold(np.arange(0, step.args[0].value.size, step.args[0].shape[-1]), "row_starts#")
            return f"np.maximum.reduceat({first}.ravel(), {starts}, {out[0]}.ravel()).reshape{step.out.shape}"
        if step.is_ufunc and step.like in SLOW and is_worth_sharing(step.out.value):
            result = _call(self.hold(step.op.forward, f"{step.op.name}_on_all_cores"), *map(self.spell, step.args))
            return _call("np.positive", result, *out) if out else result
        if step.like in REDUCTIONS:
            axis = step.kwargs["axis"][0] if np.shape(step.kwargs["axis"]) == (1,) else step.kwargs["axis"]
            keepdims = ["keepdims=True"] * bool(step.kwargs["keepdims"])
            return _call(REDUCTIONS[step.like], first, f"axis={self.spell(axis)}", *keepdims, *out)
        return _call(f"{first}.dot", self.spell(step.args[1]), *out) if step.like is np.dot else None

    def operand(self, x: object) -> Expression:
        text = self.spell(x)
        return Expression(text, SIGN if text.startswith("-") else ATOM)

    def function(self, op: Primitive) -> str:
        is_plain = op.like is op.forward or op.is_ufunc or op.like in (np.concatenate, np.stack, np.broadcast_to)
        return f"np.{name}" if is_plain and (name := numpy_name(op)) else self.hold(op.forward, op.name)

    def typed_operands(self, step: Instruction) -> list[Any]:
        """A ufunc's operands, with each Python number as a 0-d array, which is quicker to pass."""
        if step.like is np.power or all(isinstance(x, Var) for x in step.args):  # power has fast paths for numbers
            return step.args
        operands = []
        for x, dtype in zip(step.args, step.loop_dtypes, strict=True):
            if isinstance(x, int | float) and dtype.kind == "f":
                x = self.declared.setdefault((repr(x), dtype), Var(np.array(x, dtype), "constant"))  # type: ignore[arg-type]
            operands.append(x)
        return operands

    def hold(self, x: Any, wish: str) -> str:
        if id(x) not in self.declared:
            self.declared[id(x)] = self.names.new(wish)
            self.namespace[self.declared[id(x)]] = x
        return self.declared[id(x)]

    def spell(self, x: Any) -> str:
        if isinstance(x, Var):
            return self.declare(x)
        if x is None or x is ... or type(x) in (bool, int, str):
            return ascii(x)
        if type(x) is float:
            return repr(x) if np.isfinite(x) else f"float('{x}')"
        if isinstance(x, np.dtype) and x.kind in "fciub" and x.isnative:
            return f"np.{x.type.__name__}"
        if type(x) is tuple:
            return f"({', '.join(map(self.spell, x))}{',' * (len(x) == 1)})"
        return repr(x) if type(x) is slice else self.hold(x, "rng" if isinstance(x, np.random.Generator) else "option#")

    def declare(self, var: Var) -> str:
        """The variable's name. What outlives a call is set up on first mention."""
        if var.source not in ("state", "constant", "buffer") or var in self.declared:
            return self.names[var]
        number = _only_number(var.value) if var.source == "constant" else None
        if number is not None:
            var.name, var.gradient_of = "ones" if var.shape and number == 1 else _NUMBER_NAMES.get(number, "c#"), None
        name = self.declared[var] = self.names[var]
        if number is not None:
            self.setup.append(f"{name} = np.full({var.shape}, {self.spell(number)}, {self.spell(var.dtype)})")
        elif var.source == "buffer":
            self.setup.append(f"{name} = {self.allocation(var)}")
        else:
            self.namespace[name] = var.value
        return name

    def allocation(self, var: Var) -> str:
        """An empty array that is laid out as in eager mode, so that sums round the same way."""
        if var.value.flags.c_contiguous:
            return f"np.empty({var.shape}, {self.spell(var.dtype)})"
        order, back = var.axis_order
        return f"np.empty({tuple(var.shape[axis] for axis in order)}, {self.spell(var.dtype)}).transpose{back}"

    def emit_ending(self) -> None:
        """Hand out arrays that share memory with nothing, then finish the writes that are left."""
        unclaimed, outputs = set(self.memory.fresh), []
        for var in self.program.outputs:
            name = self.spell(var)
            if var not in unclaimed:
                outputs.append(self.names.new(f"{name}_copy"))
                self.body.append(f"{outputs[-1]} = np.array({name})")
            else:
                outputs.append(name if self.is_array(var) else f"np.asarray({name})")
            unclaimed.discard(var)
        left = {target: new for target, new in self.python_writes.items() if self.memory.home.get(new) is not target}
        sources = {target: self.spell(new) for target, new in left.items()}
        for target, new in left.items():
            if any(owner in left for owner in self.memory.owners(new)):  # as when two arrays are swapped
                sources[target] = self.names.new("t#")
                self.body.append(f"{sources[target]} = np.array({self.spell(new)})")
        self.first_write = min(self.first_write, len(self.body))
        self.body += [f"{self.spell(target)}[...] = {source}" for target, source in sources.items()]
        self.body.append(f"return ({', '.join(outputs)}{',' * (len(outputs) == 1)})")

    def is_array(self, var: Var) -> bool:
        """Whether it is surely an ndarray, and not a NumPy scalar."""
        return bool(var.shape)


def _is_scalar_arithmetic(step: Instruction) -> bool:
    is_float = step.like in _SCALAR_ARITHMETIC and all(x.dtype.kind == "f" for x in step.reads)
    return (is_float or step.like is np.not_equal) and not step.out.shape


def _only_number(x: np.ndarray) -> Any:
    """The number that a constant is full of, if `np.full` can spell it. Otherwise None."""
    is_plain = 0 < x.size <= 8192 and x.dtype.kind in "fiub" and x.itemsize <= 8 and x.flags.c_contiguous
    return x.item(0) if is_plain and x.tobytes() == np.ravel(x)[:1].tobytes() * x.size else None


def _in_short_rows(step: Instruction) -> bool:
    x = step.args[0].value
    in_rows = x.ndim > 1 and step.kwargs["axis"] in (-1, x.ndim - 1) and x.flags.c_contiguous
    return in_rows and 16 * x.shape[-1] <= x.size > 0 and step.out.value.flags.c_contiguous


def _call(function: str, *args: str) -> str:
    return f"{function}({', '.join(args)})"


def _describe(array: np.ndarray) -> str:
    return f"{array.dtype} {array.shape}"
