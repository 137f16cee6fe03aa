"""The Numba back end: runs of simple instructions become kernels of fused loops.

What has no loop form, or is quicker in NumPy or BLAS, stays a NumPy call between two kernels.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autograd.jit import native
from autograd.jit.emit import Emitter, loop_dtypes
from autograd.jit.program import Instruction, Program, Var

ARITHMETIC = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "square": "{0} * {0}",
    "absolute": "abs({0})",
    "sqrt": "np.sqrt({0})",
    "sign": "np.sign({0})",
    "maximum": "{0} if ({0} > {1}) | ({0} != {0}) else {1}",
    "minimum": "{0} if ({0} < {1}) | ({0} != {0}) else {1}",
    "isnan": "{0} != {0}",
    "isinf": "abs({0}) == np.inf",
}
COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
LOGIC = {"bitwise_and": "{0} & {1}", "bitwise_or": "{0} | {1}", "invert": "not {0}"}
TRANSCENDENTAL = {"exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "power"}
# A reduction -> where it starts, and how it takes in an element.
REDUCTIONS = {
    "sum": ("0", "{0} + {1}"),
    "max": ("-np.inf", ARITHMETIC["maximum"]),
    "min": ("np.inf", ARITHMETIC["minimum"]),
    "any": ("False", "{0} | ({1} != 0)"),
    "count_nonzero": ("0", "{0} + ({1} != 0)"),
}

# Past these sizes NumPy's vector code, or BLAS, wins back the cost of leaving the kernel.
MAX_TRANSCENDENTAL = 128
MAX_PRODUCT = 16_384  # multiplications
MAX_SERIAL = 4096  # elements reduced along contiguous rows, each waiting for the one before
MAX_STACK = 2048  # elements of one temporary
MAX_KERNEL = 100  # instructions, since compile time grows faster than a kernel does
MAX_NATIVE = 1000  # instructions in all


class Access(NamedTuple):
    """Where an array's elements are: `storage[offset + sum(index * strides)]`."""

    storage: Var
    offset: int
    strides: tuple[int, ...]


@dataclass
class Loop:
    """One nest of loops over `shape`."""

    shape: tuple[int, ...]
    steps: list[Instruction] = field(default_factory=list)
    reads: set[Access] = field(default_factory=set)
    writes: set[Access] = field(default_factory=set)
    totals: set[Var] = field(default_factory=set)  # storage that is complete only after the loop

    def can_take(self, other: Loop) -> bool:
        """Fusing is right if memory that either loop writes is met by both at the same index."""
        ours, theirs = self.reads | self.writes, other.reads | other.writes
        clashes = (
            a != b or a.storage in self.totals | other.totals
            for a in ours
            for b in theirs
            if a.storage is b.storage and (a in self.writes or b in other.writes)
        )
        return self.shape == other.shape and not _is_product(self.steps[0]) and not any(clashes)


def _is_product(step: Instruction) -> bool:
    return step.kind in ("dot", "matmul")


def _reduced_axes(step: Instruction) -> set[int]:
    axis, ndim = step.kwargs.get("axis"), len(step.args[0].shape)
    return set(range(ndim)) if axis is None else {a % ndim for a in np.atleast_1d(axis).tolist() if ndim}


def formula(step: Instruction) -> str | None:
    """How a loop computes one element, if a loop should."""
    kind, arrays = step.kind, [var.value for var in (*step.reads, *filter(None, [step.out]))]
    if not all(hasattr(x, "dtype") and x.size and x.dtype.char in "fd?lqiB" and x.dtype.isnative for x in arrays):
        return None
    if not all(isinstance(x, Var | float) or (isinstance(x, int) and abs(x) < 2**31) for x in step.args):
        return None
    if kind == "guard":
        return "{0} != {1}"
    is_float = step.out.dtype.kind == "f"
    if step.is_ufunc:
        computes_in = {dtype.kind for dtype in loop_dtypes(step)}
        if kind in COMPARISONS and not (computes_in == {"u"} and len(step.reads) == 1):
            return f"{{0}} {COMPARISONS[kind]} {{1}}"
        if kind in TRANSCENDENTAL and is_float and step.out.value.size <= MAX_TRANSCENDENTAL:
            return "{0} ** {1}" if kind == "power" else f"np.{kind}({{0}})"
        return ARITHMETIC.get(kind) if computes_in == {"f"} else LOGIC.get(kind) if computes_in == {"b"} else None
    if kind in REDUCTIONS and len(step.args) == 1 and step.kwargs.keys() <= {"axis", "keepdims"}:
        x = step.args[0].value
        serial = is_float and (x.ndim - 1 in _reduced_axes(step) or x.shape[-1:] == (1,))
        fits = (is_float or kind in ("any", "count_nonzero")) and not (serial and x.size > MAX_SERIAL)
        return REDUCTIONS[kind][1] if fits else None
    if _is_product(step) and is_float and all(x.ndim == 2 and x.dtype == step.out.dtype for x in arrays):
        return "{0} + {1} * {2}" if arrays[0].size * arrays[1].shape[1] <= MAX_PRODUCT else None
    if kind == "where":
        return "{1} if {0} else {2}"
    is_exact = kind == "astype" and (is_float or np.can_cast(arrays[0].dtype, step.out.dtype) or step.out.dtype == bool)
    return "{0}" if kind == "copy" or is_exact else None


class LoopEmitter(Emitter):
    def __init__(self, program: Program) -> None:
        forms = ((step, formula(step)) for step in program.instructions)
        self.formulas = dict([(step, form) for step, form in forms if form][:MAX_NATIVE])
        self.layouts: dict[Var, tuple[Var, np.ndarray, np.ndarray]] = {}
        self.pending: list[Loop] = []
        self.unspelled: dict[Var, Instruction] = {}  # views that only kernels have needed so far
        self.in_kernels: set[Var] = set()
        super().__init__(program)

    def fills(self, step: Instruction) -> bool:
        return (step in self.formulas and step.kind != "guard") or super().fills(step)

    def is_array(self, var: Var) -> bool:
        return var in self.in_kernels or super().is_array(var)

    # Where the elements are.

    def layout(self, var: Var) -> tuple[Var, np.ndarray, np.ndarray]:
        """The variable that owns `var`'s memory, and blank arrays that lie as that one and `var` do."""
        if var not in self.layouts:
            if var.source == "constant":
                var.value = np.array(var.value)  # a broadcast one has gaps
            blank = np.empty_like(var.value)
            self.layouts[var] = var, blank, blank
        return self.layouts[var]

    def follow_view(self, step: Instruction) -> bool:
        owner, whole, operand = self.layout(step.args[0])
        if step.kind == "index":
            window = operand[(*step.args[1:], ...) if ... not in step.args[1:] else tuple(step.args[1:])]
        elif step.kind == "broadcast_to":
            window = np.broadcast_to(operand, step.out.shape)
        else:
            window = step.op.forward(operand, **step.kwargs)
        if np.may_share_memory(window, whole):
            self.layouts[step.out] = owner, whole, window
        return step.out in self.layouts

    def access(self, var: Var, shape: tuple[int, ...], window: Any = lambda x: x) -> Access:
        owner, whole, array = self.layout(var)
        array = np.broadcast_to(window(array), shape)
        start = array.__array_interface__["data"][0] - whole.__array_interface__["data"][0]
        strides = tuple(
            stride // array.itemsize * (size > 1) for stride, size in zip(array.strides, shape, strict=True)
        )
        return Access(self.memory.home.get(owner, owner), start // array.itemsize, strides)

    def accesses(self, step: Instruction) -> tuple[tuple[int, ...], list[Any], Access | None]:
        """The shape that an instruction loops over, what it reads, and what it writes."""
        if _is_product(step):
            a, b = step.args
            shape = *a.shape, b.shape[1]
            reads = [self.access(a, shape, lambda x: x[:, :, None]), self.access(b, shape)]
            return shape, reads, self.access(step.out, shape, lambda x: x[:, None])
        if step.kind in REDUCTIONS:
            shape, axes = step.args[0].shape, _reduced_axes(step)
            kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
            return shape, [self.access(step.args[0], shape)], self.access(step.out, shape, lambda x: x.reshape(kept))
        shape = step.out.shape if step.out else ()
        reads = [self.access(x, shape) if isinstance(x, Var) and not _is_number(x) else x for x in step.args]
        return shape, reads, step.out and self.access(step.out, shape)

    # Which instructions go together.

    def emit_all(self) -> None:
        self.namespace["kernel"] = native.kernel
        self.users: dict[Var, list[Instruction | None]] = {}
        for var in (*self.program.outputs, *self.program.writes.values()):
            self.users.setdefault(var, []).append(None)
        for step in self.program.instructions:
            for var in step.reads:
                self.users.setdefault(var, []).append(step)

        for step in self.program.instructions:
            if step.is_view and self.follow_view(step):
                self.unspelled[step.out] = step
            elif step in self.formulas:
                self.add_to_kernel(step)
            else:
                self.finish_kernel()
                self.emit(step)
                if step.out and step.out not in self.memory.home and self.reaches_a_kernel(step.out):
                    self.settle_layout(step.out)
        self.finish_kernel()

    def reaches_a_kernel(self, var: Var) -> bool:
        return any(step in self.formulas or (step and step.is_view) for step in self.users.get(var, ()))

    def settle_layout(self, var: Var) -> None:
        """A kernel trusts the strides that it was compiled for, so make sure of what NumPy returned."""
        name, blank = self.names[var], np.empty(var.shape, var.dtype)
        self.layouts[var] = var, blank, blank
        self.body.append(f"{name} = np.asarray({name}, {self.spell(var.dtype)}, order='C')")

    def declare(self, var: Var) -> str:
        if step := self.unspelled.pop(var, None):
            chain = [step]
            while earlier := self.unspelled.pop(chain[-1].args[0], None):
                chain.append(earlier)
            for link in reversed(chain):
                self.body.append(f"{self.names[link.out]} = {self.expression(link)}")
        if var in self.in_kernels and var in self.memory.home:
            return self.declare(self.memory.home[var])
        return super().declare(var)

    def add_to_kernel(self, step: Instruction) -> None:
        shape, reads, write = self.accesses(step)
        loop = Loop(shape, [step], {x for x in reads if isinstance(x, Access)}, {write} if write else set())
        if write and (step.kind in REDUCTIONS or _is_product(step)):
            loop.totals.add(write.storage)
        if self.pending and not _is_product(step) and self.pending[-1].can_take(loop):
            last = self.pending[-1]
            last.steps += loop.steps
            last.reads |= loop.reads
            last.writes |= loop.writes
            last.totals |= loop.totals
        else:
            self.pending.append(loop)
        if sum(len(loop.steps) for loop in self.pending) >= MAX_KERNEL:
            self.finish_kernel()

    # The source of a kernel.

    def is_local(self, var: Var, steps: set[Instruction], through_views: bool) -> bool:
        """Whether nothing but `steps` reads `var`."""
        if self.memory.home.get(var, var).source == "state":
            return False
        users = list(self.users.get(var, ()))
        while users:
            step = users.pop()
            if through_views and step and step.out in self.unspelled:
                users += self.users.get(step.out, ())
            elif step not in steps:
                return False
        return True

    def finish_kernel(self) -> None:
        if not self.pending:
            return
        loops, self.pending = self.pending, []
        self.steps = {step for loop in loops for step in loop.steps}
        self.arrays: dict[Var, str] = {}
        self.stack: dict[Var, str] = {}
        self.numbers: dict[Any, str] = {}
        self.prologue: list[str] = []
        lines, phase = [], ""
        for loop in loops:
            if loop.steps[0].phase != phase:
                phase = loop.steps[0].phase
                lines += ["", f"# {phase}"]
            lines += self.loop_lines(loop)
        self.mark(loops[0].steps[0].phase)

        for var in self.arrays:
            if var in self.memory.fresh and self.memory.maker[var][1] in self.steps:
                self.body.append(f"{self.names[var]} = {self.allocation(var)}")
        passed = [self.spell(var) for var in self.arrays]
        types = [(var.dtype.name, len(var.shape)) for var in self.arrays]
        parameters = [f"{name}_" for name in self.arrays.values()]
        if self.numbers:  # passed in, so that a changed number compiles nothing
            values = ", ".join(self.spell(float.fromhex(value)) for value, _ in self.numbers)
            passed.append(self.names.new("numbers#"))
            self.setup.append(f"{passed[-1]} = np.array([{values}])")
            types.append(("float64", 1))
            parameters.append("constants")
        name = self.names.new("kernel#")
        lines = [*(f"{x} = pointer({x}_)" for x in self.arrays.values()), *self.prologue, *lines, "return False"]
        self.kernels += ["", "", f"@kernel({', '.join(map(repr, types))})", f"def {name}({', '.join(parameters)}):"]
        self.kernels += [f"    {line}".rstrip() for line in lines]
        call = f"{name}({', '.join(passed)})"
        guarded = any(step.kind == "guard" for step in self.steps)
        self.body += [f"if {call}:", "    return None  # this call takes another path"] if guarded else [call]
        self.in_kernels.update(step.out for step in self.steps if step.out)

    def element(self, var: Var, access: Access, index: Any) -> str:
        owner = self.layout(var)[0]
        if owner in self.stack:
            name = self.stack[owner]
        else:
            name = self.arrays.setdefault(access.storage, self.names[access.storage])
        return f"{name}[{index(access)}]"

    def number(self, x: Any, dtype: np.dtype[Any]) -> str:
        x = x.value.item() if isinstance(x, Var) else x
        if dtype.kind != "f" or x in (0, 1, 2) and repr(x) != "-0.0":
            return _cast(repr(x), dtype)
        key = float(x).hex(), dtype
        if key not in self.numbers:
            self.numbers[key] = self.names.new("c#")
            self.prologue.append(f"{self.numbers[key]} = {_cast(f'constants[{len(self.numbers) - 1}]', dtype)}")
        return self.numbers[key]

    def loop_lines(self, loop: Loop) -> list[str]:
        axes = _merged_axes(loop.shape, loop.reads | loop.writes, self.accesses(loop.steps[0]))

        def index(access: Access) -> str:
            terms = [(f"i{k}_", access.strides[axis]) for k, (axis, _) in enumerate(axes) if access.strides[axis]]
            parts = [name if stride == 1 else f"{stride} * {name}" for name, stride in terms]
            return " + ".join(parts + [str(access.offset)] * bool(access.offset or not parts))

        before, body, values = [], [], {}
        for step in loop.steps:
            _, reads, write = self.accesses(step)
            operands = []
            for x, read, dtype in zip(step.args, reads, _operand_dtypes(step), strict=True):
                if not isinstance(read, Access):
                    operands.append(self.number(x, dtype))
                    continue
                if (x, read) not in values:
                    values[x, read] = self.names.new("v#")
                    invariant = not any(read.strides) and all(read.storage is not w.storage for w in loop.writes)
                    load = self.element(x, read, index) + " != 0" * (x.dtype == bool)
                    (before if invariant else body).append(f"{values[x, read]} = {load}")
                operands.append(values[x, read] if x.dtype == dtype else _cast(values[x, read], dtype))
            if write is None:
                body += [f"if {self.formulas[step].format(*operands)}:", "    return True"]
                continue
            out, size = step.out, step.out.value.size
            is_total = write.storage in loop.totals
            is_stored = is_total or not self.is_local(out, set(loop.steps), through_views=False)
            if is_stored and size <= MAX_STACK and self.is_local(out, self.steps, through_views=True):
                self.stack[out] = self.names[out]
                self.prologue.append(f"{self.stack[out]} = scratch({size}, np.{out.dtype.type.__name__})")
            if is_total:
                start = _cast(REDUCTIONS.get(step.kind, "0")[0], out.dtype)
                before += [f"for i_ in range({size}):", f"    {self.element(out, write, lambda _: 'i_')} = {start}"]
                total = self.element(out, write, index)
                body.append(f"{total} = {self.formulas[step].format(total, *operands)}")
                continue
            value = values[out, write] = self.names.new(self.names[out]) if is_stored else self.names[out]
            expression = self.formulas[step].format(*operands)
            body.append(f"{value} = {_cast(expression, out.dtype) if step.kind in ('astype', 'power') else expression}")
            if is_stored:
                body.append(f"{self.element(out, write, index)} = {value}")
        nest = [f"{'    ' * k}for i{k}_ in range({size}):" for k, (_, size) in enumerate(axes)]
        return [*before, *nest, *("    " * len(axes) + line for line in body)]


def _is_number(var: Var) -> bool:
    return var.source == "constant" and not var.shape


def _cast(expression: str, dtype: np.dtype[Any]) -> str:
    return f"np.{'bool_' if dtype.kind == 'b' else dtype.name}({expression})"


def _operand_dtypes(step: Instruction) -> Any:
    if step.is_ufunc:
        return loop_dtypes(step)
    if step.kind == "where":
        return np.dtype(bool), step.out.dtype, step.out.dtype
    return [step.args[0].dtype] * len(step.args)


def _merged_axes(shape: tuple[int, ...], accesses: set[Access], first: Any) -> list[tuple[int, int]]:
    """(axis, length) of each loop, outermost first. Axes that every array runs through evenly are one."""
    order = [axis for axis, size in enumerate(shape) if size > 1]
    lead = first[2]
    if lead and all(lead.strides[axis] for axis in order):
        order.sort(key=lambda axis: -lead.strides[axis])
    axes: list[tuple[int, int]] = []
    for axis in order:
        if axes and all(a.strides[axes[-1][0]] == a.strides[axis] * shape[axis] for a in accesses):
            axes[-1] = axis, axes[-1][1] * shape[axis]
        else:
            axes.append((axis, shape[axis]))
    return axes
