"""One Numba kernel: loops over flat memory, fused where that is safe, written out as source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autograd.jit.emit import Names
from autograd.jit.formulas import BLAS, kind_of
from autograd.program.program import Instruction, Var

MAX_STACK = 4096  # elements of one temporary
MAX_STACK_IN_ALL = 16_384  # a thread's stack may be small


@dataclass(frozen=True)
class Access:
    """Where an array's elements are: `storage[offset + sum(index * strides)]`."""

    storage: Var
    offset: int
    strides: tuple[int, ...]
    owner: Var = field(compare=False)  # the variable that is in the storage at the time


@dataclass
class Statement:
    step: Instruction
    formula: str
    reads: list[tuple[Any, np.dtype]]  # an Access or a number, and the dtype to take it as
    write: Any  # an Access, or None for a guard
    start: str | None  # set if `write` is a total that the formula adds to

    @property
    def accesses(self) -> list[Access]:
        return [x for x in (*(read for read, _ in self.reads), self.write) if isinstance(x, Access)]


@dataclass
class Loop:
    shape: tuple[int, ...]
    statements: list[Statement]

    def take(self, other: Loop) -> bool:
        """Fuse `other` into this loop, if memory that either writes is met by both at the same index."""
        (new,) = other.statements
        if self.shape != other.shape or BLAS in (new.formula, self.statements[0].formula):
            return False
        for old in self.statements:
            for writer, reader in (old, new), (new, old):
                met = [x for x in reader.accesses if writer.write and x.storage is writer.write.storage]
                if met and (writer.start is not None or any(x != writer.write for x in met)):
                    return False
        self.statements.append(new)
        return True

    def axes(self) -> list[tuple[int, int]]:
        """(axis, length) of each level, outermost first. Axes that every array runs through evenly are one."""
        accesses = [x for statement in self.statements for x in statement.accesses]
        order = [axis for axis, size in enumerate(self.shape) if size > 1]
        lead = next((x for x in reversed(accesses) if all(x.strides[axis] for axis in order)), None)
        if lead:
            order.sort(key=lambda axis: -abs(lead.strides[axis]))
        axes: list[tuple[int, int]] = []
        for axis in order:
            if axes and all(x.strides[axes[-1][0]] == x.strides[axis] * self.shape[axis] for x in accesses):
                axes[-1] = axis, axes[-1][1] * self.shape[axis]
            else:
                axes.append((axis, self.shape[axis]))
        return axes

    def blas_arguments(self) -> tuple[int, ...] | None:
        """For a matrix product: its sizes, and whether and how far apart each operand's rows lie."""
        (left, right, product), (rows, inner, columns) = self.statements[0].accesses, self.shape
        found = [rows, inner, columns]
        for x, i, j in (left, 0, 1), (right, 1, 2), (product, 0, 2):
            if (x.strides[j] == 1 or self.shape[j] == 1) and (x.strides[i] >= self.shape[j] or self.shape[i] == 1):
                found += 0, max(x.strides[i], self.shape[j])
            elif x is not product and x.strides[i] == 1 and x.strides[j] >= self.shape[i]:
                found += 1, x.strides[j]
            else:
                return None
        return tuple(found)


class Kernel:
    def __init__(self, loops: list[Loop], names: Names, is_read_only_by: Callable[[Var, Any], bool]) -> None:
        self.names, self.is_read_only_by = names, is_read_only_by
        self.steps = Counter(statement.step for loop in loops for statement in loop.statements)
        self.arrays: dict[Var, str] = {}  # to be passed in
        self.numbers: dict[Any, str] = {}  # to be passed in, as one array
        self.stack: dict[Var, str] = {}
        self.prologue: list[str] = []
        self.lines: list[str] = []
        phase = ""
        for loop in loops:
            if loop.statements[0].step.phase != phase:
                phase = loop.statements[0].step.phase
                self.lines += ["", f"# {phase}"]
            self.lines += self.product(loop) if loop.statements[0].formula == BLAS else self.nest(loop)

    def source(self, name: str) -> list[str]:
        types = [(var.dtype.name, len(var.shape)) for var in self.arrays] + [("float64", 1)] * bool(self.numbers)
        parameters = [f"{x}_" for x in self.arrays.values()] + ["constants"] * bool(self.numbers)
        body = [*(f"{x} = pointer({x}_)" for x in self.arrays.values()), *self.prologue, *self.lines, "return False"]
        head = [f"@kernel({', '.join(map(repr, types))})", f"def {name}({', '.join(parameters)}):"]
        return head + [f"    {line}".rstrip() for line in body]

    def memory(self, access: Access) -> str:
        return self.stack.get(access.owner) or self.arrays.setdefault(access.storage, self.names[access.storage])

    def reserve(self, out: Var) -> None:
        """Keep a small result on the stack, if nothing outside reads it."""
        size, used = out.value.size, sum(var.value.size for var in self.stack)
        fits = size <= min(MAX_STACK, MAX_STACK_IN_ALL - used)
        if fits and out not in self.stack and self.is_read_only_by(out, self.steps):
            self.stack[out] = self.names[out]
            self.prologue.append(f"{self.stack[out]} = scratch({size}, np.{out.dtype.type.__name__})")

    def number(self, x: Any, dtype: np.dtype) -> str:
        if dtype.kind != "f" or repr(float(x)) in ("0.0", "1.0", "2.0"):
            return _cast(repr(x), dtype)
        key = float(x).hex(), dtype
        if key not in self.numbers:
            self.numbers[key] = self.names.new("c#")
            self.prologue.append(f"{self.numbers[key]} = {_cast(f'constants[{len(self.numbers) - 1}]', dtype)}")
        return self.numbers[key]

    def product(self, loop: Loop) -> list[str]:
        (statement,) = loop.statements
        self.reserve(statement.step.out)
        operands = ", ".join(self.memory(x) for x in statement.accesses)
        numbers = (*(x.offset for x in statement.accesses), *(loop.blas_arguments() or ()))
        return [f"gemm({operands}, {numbers})"]

    def nest(self, loop: Loop) -> list[str]:
        axes, steps = loop.axes(), {s.step for s in loop.statements if self.steps[s.step] == 1}
        written = {statement.write.storage for statement in loop.statements if statement.write}
        before: list[str] = []
        body: list[str] = []
        values: dict[Any, str] = {}  # the elements that are in local variables

        def element(x: Access) -> str:
            terms = [(f"i{k}_", x.strides[axis]) for k, (axis, _) in enumerate(axes) if x.strides[axis]]
            parts = [name if stride == 1 else f"{stride} * {name}" for name, stride in terms]
            return f"{self.memory(x)}[{' + '.join(parts + [str(x.offset)] * bool(x.offset or not parts))}]"

        def load(x: Any, dtype: np.dtype) -> str:
            if not isinstance(x, Access):
                return self.number(x, dtype)
            if (x, x.owner) not in values:
                name = values[x, x.owner] = self.names.new("v#")
                lines = body if any(x.strides) or x.storage in written else before
                lines.append(f"{name} = {element(x)}{' != 0' * (x.owner.dtype == bool)}")
            return values[x, x.owner] if x.owner.dtype == dtype else _cast(values[x, x.owner], dtype)

        for statement in loop.statements:
            step, write = statement.step, statement.write
            operands = [load(*read) for read in statement.reads]
            if write is None:
                body += [f"if {statement.formula.format(*operands)}:", "    return True"]
            elif statement.start is not None:
                self.reserve(step.out)
                start = _cast(statement.start, step.out.dtype)
                before += [f"for i_ in range({step.out.value.size}):", f"    {self.memory(write)}[i_] = {start}"]
                body.append(f"{element(write)} = {statement.formula.format(element(write), *operands)}")
            else:
                expression = statement.formula.format(*operands)
                # A reader in this loop finds the value in a local variable, since the loops were fused.
                is_stored = self.steps[step] > 1 or not self.is_read_only_by(step.out, steps)
                name = values[write, step.out] = self.names.new("v#") if is_stored else self.names[step.out]
                cast = kind_of(step) in ("astype", "power")
                body.append(f"{name} = {_cast(expression, step.out.dtype) if cast else expression}")
                if is_stored:
                    self.reserve(step.out)
                    body.append(f"{element(write)} = {name}")
        nest = [f"{'    ' * k}for i{k}_ in range({size}):" for k, (_, size) in enumerate(axes)]
        return [*before, *nest, *("    " * len(axes) + line for line in body)]


def _cast(expression: str, dtype: np.dtype) -> str:
    return f"np.{'bool_' if dtype.kind == 'b' else dtype.name}({expression})"
