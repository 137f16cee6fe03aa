"""A kernel as the text of an LLVM function.

One axis runs in vectors, which LLVM cuts up to suit the machine. Their width is fixed here, so a sum adds its terms in
the same order on any. The text holds no address, so kernels that differ only in their arrays are compiled once.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np

from autograd.jit.native import arithmetic, runtime
from autograd.jit.native.arithmetic import literal, type_of
from autograd.jit.native.kernels import Kernel, Step
from autograd.jit.native.nodes import Node

VECTOR = 64  # bytes
BOOL = np.dtype(bool)
Value = tuple[str, int]  # its name, and its width


class Function:
    """`text` takes a table with an entry for each of `memories`: see runtime.py."""

    def __init__(self, kernel: Kernel, is_chunked: bool) -> None:
        self.kernel, self.lines, self.names, self.block = kernel, list[str](), itertools.count(), "entry"
        self.steps, self.values, self.positions = kernel.steps, dict[int, Value](), dict[int, str]()
        self.extents: list = [*kernel.extents]
        self.reduced = [*kernel.reduced]
        self.strides = {i: [*step.address[1:]] for i, step in enumerate(self.steps) if step.kind in ("load", "store")}
        self.memories: list[tuple[Node, int, int]] = []  # a node, an offset into it, and the stride of the chunks' rows
        self.pointers = {i: self._pointer(self.steps[i], is_chunked) for i in self.strides}
        self.count = "%count" if is_chunked else self.extents[0] if self.extents else 0
        self._join_rows()

        self.axes: list[set[int]] = []  # those that each step depends on
        for i, step in enumerate(self.steps):
            own = {axis for axis, stride in enumerate(self.strides.get(i, ())) if stride}
            self.axes.append(own.union(*[self.axes[arg] for arg in step.args]))
        widest = max(step.dtype.itemsize for step in self.steps)
        self.lanes = min(VECTOR * (1 + bool(kernel.combine)) // widest, 32)
        self.vector = min(range(len(self.extents))[::-1], key=self._cost, default=None)
        self.order = sorted(range(len(self.extents)), key=lambda axis: (self.reduced[axis], axis == self.vector))
        self.levels = [max([self.order.index(axis) + 1 for axis in axes], default=0) for axes in self.axes]
        self.kept = self.reduced.count(False)
        self._level(0, 1, None)
        self.text = "(ptr %table, i64 %start, i64 %count, i64 %chunk, i64 %thread) nounwind {\nentry:\n"
        self.text += "\n".join([*self.lines, "ret i1 0", "failed:", "ret i1 1", "}"])

    def _pointer(self, step: Step, is_chunked: bool) -> tuple[str, int]:
        """Nearby addresses in one array share a pointer."""
        offset, rows = step.address[0], step.address[1] if is_chunked else 0
        for i, (node, start, stride) in enumerate(self.memories):
            if node is step.what and stride == rows:
                return f"%p{i}", offset - start
        i = len(self.memories)
        self.memories.append((step.what, offset, rows))
        entry = self.emit(f"getelementptr i64, ptr %table, i64 {i * runtime.ENTRY}")
        self.lines.append(
            f"%p{i} = "
            + (
                f"call ptr @locate(ptr {entry}, i64 %start, i64 %chunk, i64 %thread)"
                if is_chunked
                else f"load ptr, ptr {entry}"
            )
        )
        return f"%p{i}", 0

    def _join_rows(self) -> None:
        """If each row ends where the next begins, they are one long row."""
        if len(self.extents) > 1 and self.reduced[0] == self.reduced[1]:
            inner = self.extents[1]
            if all(strides[0] == strides[1] * inner for strides in self.strides.values()):
                self.count = self.count * inner if type(self.count) is int else self.emit(f"mul i64 %count, {inner}")
                self.extents[:2], self.reduced = [self.extents[0] * inner], self.reduced[1:]
                self.strides = {i: strides[1:] for i, strides in self.strides.items()}

    def _cost(self, axis: int) -> float:
        """Of an element, if this axis is the one in vectors. Scattered elements have to be moved one by one."""
        width = min(self.extents[axis], self.lanes)
        scattered = sum(strides[axis] not in (0, self.steps[i].dtype.itemsize) for i, strides in self.strides.items())
        return len(self.steps) / width + 2 * scattered + self.reduced[axis] * 12 / self.extents[axis]

    def emit(self, instruction: str) -> str:
        self.lines.append(f"%v{(number := next(self.names))} = {instruction}")
        return f"%v{number}"

    def _label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self.block = name

    # Loops.

    def _level(self, level: int, width: int, total: str | None) -> str | None:
        """The steps that belong inside `level` loops, then the loops inside those. `total` is a reduction's so far."""
        for i, step in enumerate(self.steps):
            if step.kind == "store" and self.extents:
                break
            if self.levels[i] == level and step.kind:
                self._step(i, step, width if self.vector in self.axes[i] else 1)
        if not self.extents:
            return None
        store, is_across = self.steps[-1], self.reduced[self.vector]  # type: ignore[index]
        if level == self.kept and self.kernel.combine:
            lanes = min(1 << (self.extents[self.vector] - 1).bit_length(), self.lanes) if is_across else width  # type: ignore[index]
            terms = math.prod(n for n, is_reduced in zip(self.extents, self.reduced, strict=True) if is_reduced)
            is_long = (
                store.dtype == np.float32
                and self.kernel.combine is np.add
                and terms > 2048 * (lanes if is_across else 1)
            )
            self.sum = np.dtype(float) if is_long else store.dtype, lanes
            value = self._across(self._inner(level, width, self._neutral()), lanes if is_across else 1, width)
            self._store(len(self.steps) - 1, self._converted(value, self.sum[0], store.dtype))
        elif level < len(self.order):
            return self._inner(level, width, total)
        elif self.kernel.combine:
            term = self._converted((self._widened(store.args[0], width), width), store.dtype, self.sum[0])
            return self._combined(total, self._padded(term), self.sum[1])
        else:
            self._store(len(self.steps) - 1, (self._widened(store.args[0], width), width))
        return None

    def _inner(self, level: int, width: int, total: str | None) -> str | None:
        axis = self.order[level]
        extent = self.count if axis == 0 else self.extents[axis]

        def body(width: int) -> Callable[[str, str | None], str | None]:
            def at(position: str, total: str | None) -> str | None:
                self.positions[axis] = position
                return self._level(level + 1, width, total)

            return at

        if axis != self.vector:
            return self._loop(0, extent, 1, total, body(width))
        if type(extent) is not int:
            end = self.emit(f"and i64 {extent}, {-self.lanes}")
            return self._loop(end, extent, 1, self._loop(0, end, self.lanes, total, body(self.lanes)), body(1))
        whole = extent // self.lanes * self.lanes
        total = self._loop(0, whole, self.lanes, total, body(self.lanes)) if whole else total
        return body(extent - whole)(str(whole), total) if extent > whole else total

    def _loop(self, start: object, end: object, step: int, total: str | None, body: Callable) -> str | None:
        if start == 0 and end == step:
            return body("0", total)
        name, before, kind = f"loop{next(self.names)}", self.block, total and type_of(*self.sum)
        self.lines.append(f"br label %{name}")
        self._label(name)
        head = len(self.lines)
        self.lines.append(f"br i1 {self.emit(f'icmp slt i64 %{name}.i, {end}')}, label %{name}.body, label %{name}.end")
        self._label(f"{name}.body")
        after = body(f"%{name}.i", total and f"%{name}.total")
        following = self.emit(f"add nuw nsw i64 %{name}.i, {step}")
        phis = [f"%{name}.i = phi i64 [{start}, %{before}], [{following}, %{self.block}]"]
        phis += [f"%{name}.total = phi {kind} [{total}, %{before}], [{after}, %{self.block}]"] * bool(total)
        self.lines[head:head] = phis
        self.lines.append(f"br label %{name}")
        self._label(f"{name}.end")
        return total and f"%{name}.total"

    # Reductions.

    def _neutral(self) -> str:
        (dtype, lanes), combine = self.sum, self.kernel.combine
        if combine not in (np.maximum, np.minimum):
            return literal(combine.identity, dtype, lanes)
        limits: tuple[float, float] = (-np.inf, np.inf) if dtype.kind == "f" else (0, 1)
        if dtype.kind in "iu":
            limits = np.iinfo(dtype.name).min, np.iinfo(dtype.name).max
        return literal(limits[combine is np.minimum], dtype, lanes)

    def _combined(self, a: str | None, b: str, width: int) -> str:
        dtype, combine = self.sum[0], self.kernel.combine
        template = arithmetic.TEMPLATES[dtype.kind].get(combine) or arithmetic.extreme(combine, dtype, False)
        return self._filled(template, [str(a), b], dtype, dtype, width)

    def _shuffled(self, a: str, b: str, dtype: np.dtype, width: int, lanes: list[int]) -> str:
        kind, mask = type_of(dtype, width), ", ".join(f"i32 {lane}" for lane in lanes)
        return self.emit(f"shufflevector {kind} {a}, {kind} {b}, <{len(lanes)} x i32> <{mask}>")

    def _padded(self, term: Value) -> str:
        """The last few terms, with neutral ones after them to fill the vector."""
        (name, width), (dtype, lanes) = term, self.sum
        if width == 1 < lanes:
            return self.emit(f"insertelement {type_of(dtype, lanes)} {self._neutral()}, {type_of(dtype)} {name}, i32 0")
        return (
            name
            if width == lanes
            else self._shuffled(name, self._neutral(), dtype, width, [min(i, width) for i in range(lanes)])
        )

    def _across(self, total: str | None, lanes: int, width: int) -> Value:
        """Combine the lanes of a vector into one number, half with half."""
        dtype, name = self.sum[0], str(total)
        while lanes > 2:
            halves = [
                self._shuffled(name, "poison", dtype, lanes, [*range(start, start + lanes // 2)])
                for start in (0, lanes // 2)
            ]
            name, lanes = self._combined(halves[0], halves[1], lanes // 2), lanes // 2
        if lanes == 2:
            halves = [self.emit(f"extractelement {type_of(dtype, 2)} {name}, i32 {i}") for i in (0, 1)]
            name = self._combined(halves[0], halves[1], 1)
        return name, width

    # Steps.

    def _step(self, i: int, step: Step, width: int) -> None:
        if step.kind == "number":
            self.values[i] = "", 1
        elif step.kind == "load":
            self.values[i] = self._load(i, width), width
        elif step.kind == "store":
            self._store(i, (self._widened(step.args[0], 1), 1))
        elif step.kind == "guard":
            self.lines.append(f"br i1 {self._widened(step.args[0], 1)}, label %passed{i}, label %failed")
            self._label(f"passed{i}")
        else:
            operand = self.steps[step.args[-1]].dtype
            template = step.what[1] if step.kind == "map" else runtime.on_one_number(step.what, operand, step.dtype)
            self.values[i] = (
                self._filled(template, [self._widened(arg, width) for arg in step.args], operand, step.dtype, width),
                width,
            )

    def _filled(self, template: str, args: list[str], operand: np.dtype, result: np.dtype, width: int) -> str:
        types, made = {"T": type_of(operand, width), "U": type_of(result, width), "B": type_of(BOOL, width)}, ["", ""]
        for line in template.format(*args, **types).split("; "):
            made.append(self.emit(line.replace("%__", made[-2]).replace("%_", made[-1])))
        return made[-1]

    def _converted(self, value: Value, source: np.dtype, target: np.dtype) -> Value:
        if source == target:
            return value
        return self._filled(str(arithmetic.conversion(source, target)), [value[0]], source, target, value[1]), value[1]

    def _widened(self, i: int, width: int) -> str:
        (name, own), step = self.values[i], self.steps[i]
        if step.kind == "number":
            return literal(step.what, step.dtype, width)
        if own == width:
            return name
        first = self.emit(f"insertelement {type_of(step.dtype, width)} poison, {type_of(step.dtype)} {name}, i32 0")
        return self._shuffled(first, "poison", step.dtype, width, [0] * width)

    def _places(self, i: int, width: int) -> list[str]:
        """The address of a whole vector or, if its elements lie apart, of each."""
        (pointer, offset), strides = self.pointers[i], self.strides[i]
        for axis in (axis for axis in self.order if strides[axis]):
            distance = self.emit(f"mul nsw i64 {self.positions[axis]}, {strides[axis]}")
            pointer = self.emit(f"getelementptr i8, ptr {pointer}, i64 {distance}")
        gap = strides[self.vector] if width > 1 else 0  # type: ignore[index]
        lanes = range(1 if gap == self.steps[i].dtype.itemsize else width)
        return [
            self.emit(f"getelementptr i8, ptr {pointer}, i64 {offset + lane * gap}") if offset or lane else pointer
            for lane in lanes
        ]

    def _load(self, i: int, width: int) -> str:
        dtype, places, name = self.steps[i].dtype, self._places(i, width), "poison"
        vector, element = type_of(dtype, width, True), type_of(dtype, 1, True)
        if len(places) == 1:
            name = self.emit(f"load {vector}, ptr {places[0]}, align 1")
        for lane, place in enumerate(places if len(places) > 1 else ()):
            loaded = self.emit(f"load {element}, ptr {place}, align 1")
            name = self.emit(f"insertelement {vector} {name}, {element} {loaded}, i32 {lane}")
        return self.emit(f"icmp ne {vector} {name}, zeroinitializer") if dtype == BOOL else name

    def _store(self, i: int, value: Value) -> None:
        (name, width), dtype = value, self.steps[i].dtype
        vector, element, places = type_of(dtype, width, True), type_of(dtype, 1, True), self._places(i, width)
        name = self.emit(f"zext {type_of(dtype, width)} {name} to {vector}") if dtype == BOOL else name
        for lane, place in enumerate(places):
            part = (
                f"{vector} {name}"
                if len(places) == 1
                else f"{element} {self.emit(f'extractelement {vector} {name}, i32 {lane}')}"
            )
            self.lines.append(f"store {part}, ptr {place}, align 1")
