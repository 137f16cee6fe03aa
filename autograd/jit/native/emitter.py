"""The Python that calls the native code, with NumPy's calls in between, and a listing of the loops for people."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from autograd.engine.threads import THREADS
from autograd.graph import Array
from autograd.jit.emit import Emitter
from autograd.jit.native import runtime, schedule
from autograd.jit.native.assembly import Function
from autograd.jit.native.kernels import Call, Kernel, Work, kernels_of
from autograd.jit.native.listing import listing
from autograd.jit.native.lowering import Lowering, is_native
from autograd.jit.native.nodes import Node
from autograd.jit.native.schedule import Group
from autograd.program.notation import Expression
from autograd.program.program import Instruction, Program, Var


def laid_out(x: Array, like: np.ndarray) -> np.ndarray:
    """A result of NumPy's, as native code expects to find it. Its size is checked, so nothing reads past its end."""
    if type(x) is np.ndarray and x.strides == like.strides and x.shape == like.shape and x.dtype == like.dtype:
        return x
    result = np.empty_like(like)
    result[...] = x
    return result


class NativeEmitter(Emitter):
    def __init__(self, program: Program, exact: bool = False) -> None:
        self.exact = exact
        super().__init__(program)

    def fills(self, step: Instruction) -> bool:
        return False  # native code plans the memory

    def has_address(self, var: Var) -> bool:
        return False

    def in_place(self, step: Instruction) -> None:
        """Native code may still have to read the old version."""

    def operand(self, x: object) -> Expression:
        """A single number is passed as one. `**` may round it otherwise than it does an array."""
        is_number = isinstance(x, Var) and x.source == "computed" and self.spell(x) in self.namespace and not x.shape
        return Expression(f"{self.spell(x)}[()]") if is_number else super().operand(x)

    def mark(self, phase: str) -> None:
        """The phases are fused, and so have no headings."""

    def emit_all(self) -> None:
        lowered = Lowering(self.program, self.exact)
        updates = self._endings(lowered)
        self.var_of = {node: var for var, node in lowered.outside.items()}
        plan = schedule.grouped(kernels_of(lowered.nodes), {*updates.values()})
        updated = {*updates, *updates.values()}  # what is written when the state is
        for state, new in schedule.update_in_place(plan, updates).items():
            updated.discard(new)
            copy = Kernel(Node("write", state.shape, state.dtype, state.whole(), [new.whole()]))
            copy.arrange()
            plan.append(Group([copy]))
        for node, var in self.var_of.items():
            if node.kind != "python" and var.source == "computed" and var not in self.fresh:
                node.array = self.namespace[self.names[var]] = np.empty_like(np.asarray(var.value))
        for node in updates.values():
            node.is_outside = False  # if it is not computed in place, it needs a buffer
        schedule.allocate(plan, THREADS)
        work = [(each, bool(group.rows)) for group in plan if isinstance(group, Group) for each in group.kernels]
        self.functions = {each: Function(each, is_chunked) for each, is_chunked in work if isinstance(each, Kernel)}
        self.code = runtime.compiled(function.text for function in self.functions.values())
        self.passed: dict[Node, str] = {}
        self.calls: list[tuple[str, list[Group]]] = []
        for is_native_code, items in itertools.groupby(plan, lambda item: isinstance(item, Group)):
            if is_native_code:
                self._call([*items], updated)  # type: ignore[list-item]
            else:
                for item in items:
                    self.emit(item.op)  # type: ignore[union-attr]
        self.memory.fresh = {var for var in self.memory.fresh if lowered.outside[var].kind == "python"} | self.fresh
        self.listing = lambda: listing(self.calls, lowered, self.names)

    def _endings(self, lowered: Lowering) -> dict[Node, Node]:
        """Have the outputs and the new state computed. Returns each piece of state that native code will update."""
        program, self.fresh = self.program, set[Var]()
        for var in program.outputs:
            if is_native(var) and var.source == "computed" and var not in lowered.outside:
                lowered.views.pop(var, None)
                self.fresh.add(var)
            lowered.for_python(var)
        # Python copies the other outputs afterwards, and must not find the state changed by then.
        is_all_native = all(
            var in self.fresh or (var in self.memory.fresh and var in lowered.outside) for var in program.outputs
        )
        if not (is_all_native and all(map(is_native, program.writes))):
            for new in program.writes.values():
                lowered.for_python(new)
            return {}
        updates = {}
        for state, new in program.writes.items():
            lowered.ref(state)
            node = updates[lowered.outside[state]] = lowered.own_copy(lowered.ref(new), state)
            node.is_outside = True
        self.python_writes = {}
        return updates

    def _argument(self, node: Node) -> str:
        """What Python passes for an array whose memory is new on each call."""
        if node not in self.passed:
            var = self.var_of[node]
            self.passed[node] = name = self.names[var]
            if node.kind == "python":
                like = self.hold(np.empty_like(np.asarray(var.value)), "layout#")
                self.passed[node] = self.names.new(f"{var.name.rstrip('#') or 't'}#")
                self.body.append(f"{self.passed[node]} = {self.hold(laid_out, 'laid_out')}({name}, {like})")
            elif var in self.fresh:
                self.body.append(f"{name} = {self.allocation(var)}")
        return self.passed[node]

    def _call(self, groups: Sequence[Group], updated: set[Node]) -> None:
        """Lay out the tables that runtime.ll reads."""
        arguments: dict[str, int] = {}
        patches: list[int] = []
        kept: list[object] = []

        def table_of(work: Work, group: Group) -> int:
            memories = (
                self.functions[work].memories
                if isinstance(work, Kernel)
                else [(step.what, step.address[0], step.address[1]) for step in work.steps]
            )
            words = np.zeros(len(memories) * runtime.ENTRY if isinstance(work, Kernel) else 32, np.int64)
            for i, (node, offset, row) in enumerate(memories):
                entry = words[i * runtime.ENTRY :]
                if node.array is None:
                    patches.extend(
                        [entry.ctypes.data, arguments.setdefault(self._argument(node), len(arguments)), offset]
                    )
                else:
                    entry[0] = node.array.ctypes.data + offset
                if node in group.private:
                    entry[3] = node.array.size // THREADS  # type: ignore[union-attr]
                elif group.rows and work.reduced[0] and node is work.steps[-1].what:
                    entry[2] = node.strides[0]
                else:
                    entry[1] = row
            if isinstance(work, Call):
                words[12:16] = *runtime.inner_loop(work.ufunc, work.steps[0].dtype)[0], work.ufunc is not np.matmul
                words[16:][: len(work.sizes)], words[20:][: len(work.strides)] = work.sizes, work.strides
                words[29:][: len(memories)] = [row for _, _, row in memories]
            kept.extend([words, *[node.array for node, _, _ in memories]])
            return words.ctypes.data

        records: list[list[int]] = []
        for group in groups:
            if group.rows or not records or records[-1][0] > 1:  # what is not cut up runs on in one record
                records.append([group.chunks, group.rows or 1, group.per_chunk or 1])
            for work in group.kernels:
                code = (
                    self.code[self.functions[work].text]
                    if isinstance(work, Kernel)
                    else runtime.address_of("numpy_loop")
                )
                records[-1] += (
                    code,
                    table_of(work, group),
                    work.extents[0] // (group.rows or 1) if work.extents else 1,
                )
        tables = [np.array([*record, 0], np.int64) for record in records]
        if any(group.rows for group in groups):
            runtime.start_helpers()
        function = runtime.as_function([*patches, 0, *[table.ctypes.data for table in tables], 0], (kept, tables))
        if any(node in updated for group in groups for work in group.kernels for node in schedule.writes(work)):
            self.first_write = min(self.first_write, len(self.body))
        self.calls.append((self.hold(function, "native#"), [*groups]))
        self.body.append(f"{self.calls[-1][0]}({', '.join(arguments)})")

    def is_array(self, var: Var) -> bool:
        return var in self.fresh or super().is_array(var)
