"""The Numba back end: runs of simple instructions become kernels of fused loops.

What has no loop form, or is quicker in NumPy, stays a NumPy call between two kernels.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd.jit import native
from autograd.jit.emit import Emitter
from autograd.jit.formulas import BLAS, REDUCTIONS, formula, is_product, kind_of, operand_dtypes, reduced_axes
from autograd.jit.kernel import Access, Kernel, Loop, Statement
from autograd.ops.indexing import pieces_of
from autograd.ops.joining import places_in_concatenation
from autograd.program.program import Instruction, Program, Var

MAX_KERNEL = 100  # statements, since compile time grows faster than a kernel does
MAX_NATIVE = 400  # instructions in all: the last ones, since the update gains most


class LoopEmitter(Emitter):
    def __init__(self, program: Program) -> None:
        forms = ((step, formula(step) if len(step.args) <= MAX_KERNEL else None) for step in program.instructions)
        self.formulas = dict([(step, form) for step, form in forms if form][-MAX_NATIVE:])
        self.pending: list[Loop] = []
        self.unspelled: dict[Var, Instruction] = {}  # views that only kernels have needed so far
        self.in_kernels: set[Var] = set()
        self.users: dict[Var, list[Instruction | None]] = defaultdict(list)  # None is the caller
        for var in (*program.outputs, *program.writes.values()):
            self.users[var].append(None)
        for step in program.instructions:
            for var in step.reads:
                self.users[var].append(step)
        super().__init__(program)

    def fills(self, step: Instruction) -> bool:
        return (step in self.formulas and kind_of(step) != "guard") or super().fills(step)

    def is_array(self, var: Var) -> bool:
        return var in self.in_kernels or super().is_array(var)

    def emit_all(self) -> None:
        self.namespace["kernel"] = native.kernel
        for step in self.program.instructions:
            if step.is_view and self.layouts.follow(step):
                self.unspelled[step.out] = step
            elif step in self.formulas and (loops := list(self.loops_for(step))):
                for loop in loops:
                    if not (self.pending and self.pending[-1].take(loop)):
                        self.pending.append(loop)
                if sum(len(loop.statements) for loop in self.pending) >= MAX_KERNEL:
                    self.finish_kernel()
            else:
                self.finish_kernel()
                self.emit(step)
                if kind_of(step) != "guard" and step.out not in self.memory.home:
                    self.settle_layout(step.out)
        self.finish_kernel()

    def settle_layout(self, var: Var) -> None:
        """A kernel trusts the strides that it was compiled for, so make sure of what NumPy returned."""
        if any(step in self.formulas or (step and step.is_view) for step in self.users[var]) and var.value.size:
            name, dtype, (order, back) = self.names[var], self.spell(var.dtype), var.axis_order
            self.layouts.settle(var, np.empty([var.shape[axis] for axis in order], var.dtype).transpose(back))
            if order == tuple(sorted(order)):
                self.body.append(f"{name} = np.asarray({name}, {dtype}, 'C')")
            else:
                self.body.append(f"{name} = np.asarray({name}.transpose{order}, {dtype}, 'C').transpose{back}")

    def declare(self, var: Var) -> str:
        chain, link = [], var
        while link in self.unspelled:
            chain.append(self.unspelled.pop(link))
            link = chain[-1].args[0]
        for step in reversed(chain):
            self.body.append(f"{self.names[step.out]} = {self.expression(step)}")
        return super().declare(self.memory.home.get(var, var) if var in self.in_kernels else var)

    # From instructions to loops.

    def access(self, var: Any, shape: tuple[int, ...], take: Callable[[Any], Any] = lambda x: x) -> Any:
        if not isinstance(var, Var):
            return var
        if var.source == "constant" and not var.shape:
            return var.value.item()
        owner, whole, window = self.layouts[var]
        window = np.broadcast_to(take(window), shape)
        start = window.__array_interface__["data"][0] - whole.__array_interface__["data"][0]
        strides = [stride // window.itemsize * (n > 1) for stride, n in zip(window.strides, shape, strict=True)]
        return Access(self.memory.home.get(owner, owner), start // window.itemsize, tuple(strides), owner)

    def loops_for(self, step: Instruction) -> Iterator[Loop]:
        form, out = self.formulas[step], step.out
        is_guard = kind_of(step) == "guard"

        def loop(shape: Any, reads: Any, write: Any, dtypes: Any, start: str | None = None, form: str = form) -> Loop:
            return Loop(shape, [Statement(step, form, list(zip(reads, dtypes, strict=True)), write, start)])

        if kind_of(step) in ("scatter", "concatenate"):
            if kind_of(step) == "scatter":
                yield loop(out.shape, [0], self.access(out, out.shape), [out.dtype], form="{0}")
            for part, index in _parts(step):
                write = self.access(out, part.shape, lambda x, index=index: x[index])  # type: ignore[misc]
                reads = [write] * (kind_of(step) == "scatter") + [self.access(part, part.shape)]
                yield loop(part.shape, reads, write, [out.dtype] * len(reads))
        elif is_product(step):
            a, b = step.args
            rows, inner, columns = shape = a.value.size // a.shape[-1], a.shape[-1], b.value.size // a.shape[-1]
            left = self.access(a, shape, lambda x: x.reshape(rows, inner, 1))
            right = self.access(b, shape, lambda x: x.reshape(inner, columns))
            product = self.access(out, shape, lambda x: x.reshape(rows, 1, columns))
            found = loop(shape, [left, right], product, [out.dtype] * 2, "0")
            if form != BLAS or found.blas_arguments():
                yield found
        elif kind_of(step) in REDUCTIONS:
            (x,), axes = step.args, reduced_axes(step)
            kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
            write = self.access(out, x.shape, lambda total: total.reshape(kept))
            yield loop(x.shape, [self.access(x, x.shape)], write, [x.dtype], REDUCTIONS[kind_of(step)][0])
        else:
            whole = out.shape
            reads = [self.access(x, whole) for x in step.args]
            yield loop(whole, reads, None if is_guard else self.access(out, whole), operand_dtypes(step))

    def is_read_only_by(self, var: Var, steps: set[Instruction]) -> bool:
        if self.memory.home.get(var, var).source == "state":
            return False
        users = list(self.users[var])
        while users:
            step = users.pop()
            if step and step.out in self.unspelled:
                users += self.users[step.out]
            elif step not in steps:
                return False
        return True

    def finish_kernel(self) -> None:
        if not self.pending:
            return
        kernel = Kernel(self.pending, self.names, self.is_read_only_by)
        self.mark(self.pending[0].statements[0].step.phase)
        self.pending = []
        made = {step.out for step in kernel.steps if kind_of(step) != "guard"}
        self.body += [f"{self.names[x]} = {self.allocation(x)}" for x in kernel.arrays if x in made]
        passed = [self.spell(var) for var in kernel.arrays]
        if kernel.numbers:  # passed in, so that a changed number compiles nothing
            passed.append(self.names.new("numbers#"))
            values = ", ".join(self.spell(float.fromhex(value)) for value, _ in kernel.numbers)
            self.setup.append(f"{passed[-1]} = np.array([{values}])")
        name = self.names.new("kernel#")
        self.kernels += ["", "", *kernel.source(name)]
        call = f"{name}({', '.join(passed)})"
        guarded = any(kind_of(step) == "guard" for step in kernel.steps)
        self.body += [f"if {call}:", "    return None  # this call takes another path"] if guarded else [call]
        self.in_kernels |= made


def _parts(step: Instruction) -> Iterator[tuple[Var, Any]]:
    """The operands of a scatter or a concatenation, each with its index in the result."""
    if kind_of(step) == "scatter":
        for part, index in pieces_of(tuple(step.args), step.kwargs["lengths"]):
            yield part, index if ... in index else (*index, ...)
    else:
        yield from zip(step.args, places_in_concatenation(step.args, step.kwargs["axis"]), strict=True)
