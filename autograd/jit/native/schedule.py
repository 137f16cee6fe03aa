"""Group the kernels, and find memory for their results.

Kernels that work row by row are run together on a few rows at a time. What passes between them then stays in the
cache, and is never whole. The threads share out these chunks, whose bounds depend on the shapes alone.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from autograd.jit.native.kernels import Call, Kernel, Step, Work
from autograd.jit.native.nodes import Node

CHUNK = 8192  # elements of the widest kernel in a chunk
WORTH_CHUNKS = 150_000  # steps in all. That takes about as long as it does to wake a thread
WORTH_CHUNKS_BESIDE_BLAS = 4_000_000  # BLAS's threads spin between its calls, and ours must push them off the cores
ALONE = 1 << 19  # multiplications in one matrix product, from which BLAS starts threads of its own


@dataclass(eq=False)
class Group:
    kernels: list[Work]
    rows: int = 0  # the length of their first axis, if it is cut into chunks
    per_chunk: int = 0
    private: set[Node] = field(default_factory=set)  # what is only ever there for one chunk

    @property
    def chunks(self) -> int:
        return math.ceil(self.rows / self.per_chunk) if self.rows else 1


def reads(work: Work | Node) -> set[Node]:
    return (
        {ref.node.owner for ref in work.args}
        if isinstance(work, Node)
        else {step.what for step in work.accesses("load")}
    )


def writes(work: Work | Node) -> set[Node]:
    return {work} if isinstance(work, Node) else {step.what for step in work.accesses("store")}


def _effort(work: Work) -> int:
    return work.extents[0] * work.work if isinstance(work, Call) else math.prod(work.extents) * len(work.steps)


def _elements(work: Work) -> int:
    return work.nodes[0].size if isinstance(work, Call) else math.prod(work.extents)


def _starts_blas_threads(work: Work | Node) -> bool:
    if isinstance(work, Call):
        return work.ufunc is np.matmul and math.prod(work.sizes[1:]) >= ALONE
    if not isinstance(work, Node):
        return False
    like = work.op.like  # of what is not NumPy's own, such as a convolution, assume that it does
    home = getattr(like, "__module__", None) or "numpy"
    may_use_blas = like in (np.matmul, np.dot, np.einsum) or home.lstrip("_") not in ("numpy", "operator")
    return may_use_blas and max(ref.node.size for ref in [work.whole(), *work.args]) ** 1.5 >= ALONE


def _can_be_cut(work: Work) -> bool:
    if not work.extents or work.extents[0] < 2:
        return False
    if isinstance(work, Call):
        return not _starts_blas_threads(work)
    return not work.reduced[0] or work.nodes[0].size <= CHUNK // 2  # each chunk has a result of its own to be added up


def _common_rows(kernels: Sequence[Work]) -> int:
    """The number of parts that all their first axes can be cut into alike, or 0 if that is too few to share out."""
    lengths = {work.extents[0] for work in kernels}
    return max(lengths) if len(lengths) == 1 else rows if (rows := math.gcd(*lengths)) >= 8 else 0


def is_by_rows(work: Work, step: Step) -> bool:
    """Whether the nth row of the loop touches only the nth part of that memory."""
    row, (start, stride, *inner) = step.what.size * step.what.dtype.itemsize / work.extents[0], step.address
    moves = [x * (n - 1) for x, n in zip(inner, work.extents[1:], strict=True)]
    most = work.spans[work.steps.index(step)] if isinstance(work, Call) else sum(max(x, 0) for x in moves)
    return stride == row and start + sum(min(x, 0) for x in moves) >= 0 and start + most < row


def _touches(group: Sequence[Work], node: Node) -> list[tuple[Work, Step]]:
    return [(work, step) for work in group for step in work.steps if step.address and step.what is node]


def _shared(work: Work, others: Sequence[Work]) -> set[Node]:
    """The memory that makes the order of `work` and the others matter."""
    read, written = reads(work), writes(work)
    return {node for other in others for node in writes(other) & (read | written) | reads(other) & written}


def grouped(work: Sequence[Work | Node], updates: set[Node]) -> list[Group | Node]:
    done: list[Group | Node] = []
    least = WORTH_CHUNKS_BESIDE_BLAS if any(map(_starts_blas_threads, work)) else WORTH_CHUNKS
    group: list[Work] = []
    after: list[Work] = []  # what can't join the group, but need not end it

    def close() -> None:
        nonlocal group, after
        done.extend(_in_chunks(group) if sum(map(_effort, group)) >= least else [Group([each]) for each in group])
        group, waiting, after = [], after, []
        for each in waiting:
            place(each)

    def place(each: Work) -> None:
        fits = _can_be_cut(each) and _common_rows([*group, each]) and not _shared(each, after)
        shared = _shared(each, group)
        if (
            fits
            and (shared or not group)
            and all(is_by_rows(*touch) for node in shared for touch in _touches([*group, each], node))
        ):
            group.append(each)
        elif not shared and not _shared(each, after) and _effort(each) < WORTH_CHUNKS:
            done.append(Group([each]))
        elif group and len(after) < 24 and _effort(each) < WORTH_CHUNKS / 8:
            after.append(each)
        elif fits and not shared:
            group.append(each)
        elif group:
            close()
            place(each)
        else:
            done.append(Group([each]))

    for each in work:
        while group and (
            isinstance(each, Node) or (writes(each) & updates and any(x.accesses("guard") for x in after))
        ):
            close()  # state can be updated in place only after the last guard
        if isinstance(each, Node):
            done.append(each)
        elif group or _effort(each) > WORTH_CHUNKS / 75:
            place(each)
        else:
            done.append(Group([each]))
    while group:
        close()
    return done


def _in_chunks(kernels: list[Work]) -> list[Group]:
    rows = _common_rows(kernels)
    per_chunk = max(min(CHUNK * rows // max(map(_elements, kernels)), math.ceil(rows / 8)), 1)
    groups = [Group(kernels, rows, per_chunk if per_chunk < 32 else per_chunk // 16 * 16)]
    for kernel in kernels:
        if kernel.reduced[0]:  # store each chunk's result apart, and then combine those in order
            node, store = kernel.nodes[0], kernel.steps[-1]
            parts = Node("memory", (groups[0].chunks, *node.shape), node.dtype)
            parts.strides, parts.name = (node.size * node.dtype.itemsize, *node.strides), "for_this_chunk"
            kernel.steps[-1] = store._replace(what=parts)
            by_chunk = parts.whole().transposed([*range(1, len(parts.shape)), 0])
            total = Node("reduce", node.shape, node.dtype, node.op, [by_chunk])
            total.owner, total.strides = node, node.strides
            final = Kernel(total)
            final.arrange()
            groups.append(Group([final]))
    return groups


def update_in_place(schedule: list[Group | Node], updates: dict[Node, Node]) -> dict[Node, Node]:
    """Compute each new value straight into the state that it replaces, if that is safe. Returns the others."""
    flat = [(item, work) for item in schedule for work in (item.kernels if isinstance(item, Group) else [item])]
    may_fail = [i for i, (_, work) in enumerate(flat) if isinstance(work, Node) or work.accesses("guard")]
    safe_from = max([i for i, (item, _) in enumerate(flat) if may_fail and item is flat[may_fail[-1]][0]], default=-1)
    last_read = {node: i for i, (_, work) in enumerate(flat) for node in reads(work)}
    writers = defaultdict(list)
    for i, (_, work) in enumerate(flat):
        for node in writes(work):
            writers[node].append(i)
    safe_from = max([safe_from, *(i for node, i in last_read.items() if node.kind == "python" and node.op.aliases)])
    left = {}
    for state, new in updates.items():
        at, (item, work) = writers[new][0], flat[writers[new][0]]
        assert isinstance(item, Group) and not isinstance(work, Node)
        loads = [step for step in work.accesses("load") if step.what is state]
        is_in_step = not loads or (
            isinstance(work, Kernel)
            and len(work.nodes) == 1
            and not work.combine
            and all(step.address == work.steps[-1].address for step in loads)
        )
        is_by_chunks = not item.rows or all(
            is_by_rows(*touch) for node in (state, new) for touch in _touches(item.kernels, node)
        )
        if (
            state.array is not None
            and at > safe_from
            and last_read.get(state, -1) <= at
            and is_in_step
            and is_by_chunks
            and new.whole().lies_as(state.strides)
        ):
            new.array = state.array
        else:
            left[state] = new
    return left


def allocate(schedule: list[Group | Node], threads: int) -> None:
    """Give memory to each result that lacks it. What is no longer needed is used again while still in the cache."""
    first: dict[Node, Group | Node] = {}
    last: dict[Node, Group | Node] = {}
    for item in schedule:
        for work in item.kernels if isinstance(item, Group) else [item]:
            for node in reads(work) | writes(work):
                first.setdefault(node, item)
                last[node] = item
    ending: dict[Group | Node, list[np.ndarray]] = defaultdict(list)  # the memory that is done with after each
    free: dict[int, list[np.ndarray]] = defaultdict(list)
    for item in (item for item in schedule if isinstance(item, Group)):
        _drop_needless_copy(item, last, ending)
        for work in item.kernels:
            if isinstance(work, Kernel) and not work.extents:  # most single numbers never leave their registers
                work.steps = [
                    step._replace(kind="") if step.kind == "store" and _is_local(step.what, first, last) else step
                    for step in work.steps
                ]
            for node in writes(work):
                if node.array is not None or node.is_outside:
                    continue
                size = node.size * node.dtype.itemsize
                if (
                    item.rows
                    and first[node] is last[node]
                    and all(is_by_rows(*touch) for touch in _touches(item.kernels, node))
                ):
                    item.private.add(node)
                    size = (size // item.rows * item.per_chunk + 64) // 64 * 64 * threads
                node.array = free[size].pop() if free[size] else _aligned(size)
                ending[last[node]].append(node.array)
        for array in ending.pop(item, ()):
            free[len(array)].append(array)


def _is_local(node: Node, first: dict, last: dict) -> bool:
    return (
        not node.shape
        and node.kind != "memory"
        and node.array is None
        and not node.is_outside
        and first[node] is last[node]
    )


def _drop_needless_copy(item: Group, last: dict, ending: dict) -> None:
    """A loop that fills an array copies it at each turn. If the old one is done with, take over its memory instead."""
    for work in [*item.kernels]:
        if isinstance(work, Kernel) and [step.kind for step in work.steps] == ["load", "store"] and not work.combine:
            (load, store), size = work.steps, math.prod(work.extents)
            old, new = load.what, store.what
            is_whole = (
                load.address == store.address
                and old.size == new.size == size
                and new.array is None
                and not new.is_outside
            )
            is_done_with = last[old] is item and len(_touches(item.kernels, old)) == 1
            if (
                is_whole
                and is_done_with
                and any(old.array is array for array in ending[item])
                and len(item.kernels) == 1
            ):
                ending[item] = [array for array in ending[item] if array is not old.array]
                new.array, item.kernels = old.array, []
                ending[last[new]].append(new.array)


def _aligned(size: int) -> np.ndarray:
    """Bytes that start on a cache line, so that no vector lies across two."""
    memory = np.empty(size + 64 * (size > 64), np.uint8)
    start = -memory.ctypes.data % 64 * (size > 64)
    return memory[start : start + size]
