"""Decide which nodes are stored, and write out the loop for each. The rest are computed where they are used."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autograd.graph import Array
from autograd.jit.native.nodes import Index, Linear, Node, Ref, identity, substitute

WORTH_STORING = 40  # the cost of computing an element again, beyond which it is better stored and loaded
LONGEST_RUN = 200  # steps of arithmetic on single numbers in one function. LLVM slows down on long ones


def choose_stored(nodes: Sequence[Node]) -> list[Node]:
    """Mark the nodes that are too costly to compute again at each use, and return all that are stored and needed."""
    # For each node, each loop that reads it and at what index -> how many times that is
    uses: dict[Node, dict[tuple[Node, Index], int]] = defaultdict(dict)
    needed = []
    for node in reversed(nodes):
        target = node.op.node.owner if node.kind == "write" else node
        if not (uses[target] or target.is_outside or node.kind == "guard"):
            continue
        if not node.is_stored:
            repeats = max(sum(uses[node].values()) / node.size, len(uses[node]) if node.size < 4096 else 0) - 1
            node.is_stored = repeats * node.cost > WORTH_STORING
        readers = [(node, identity(len(node.space)))] if node.is_stored else uses[node]
        needed += [node] * node.is_stored
        for arg in node.args:
            for loop, index in readers if not arg.node.is_stored else ():
                index = tuple(substitute(form, index, len(loop.space)) for form in arg.index)
                axes = [axis for form in index for axis, factor in enumerate(form) if factor]
                inner = math.prod(loop.space[max(axes, default=0) :])  # a long loop inside can reuse it
                uses[arg.node][loop, index] = math.prod(loop.space) // (inner if inner >= 8 else 1)
            if arg.node.is_stored:
                uses[arg.node.owner][node, ()] = 1
    return needed[::-1]


class Step(NamedTuple):
    """One value in a loop's body, or one thing done with a value. `args` are the numbers of earlier steps."""

    kind: str  # "number", "load", "map", "loop", "store" or "guard"
    dtype: np.dtype
    what: Array  # the number, the node whose memory it is, or the op
    args: tuple[int, ...] = ()
    address: Linear = ()


class Work:
    """Something that native code does: `steps`, at each index within `extents`."""

    nodes: list[Node]  # what it computes
    extents: list[int]
    reduced: list[bool]  # for each axis, whether the results along it are combined
    combine: Array = None  # the ufunc that does so
    steps: list[Step]

    def accesses(self, kind: str) -> list[Step]:
        return [step for step in self.steps if step.kind == kind]


class Kernel(Work):
    """A nest of loops round some steps."""

    def __init__(self, node: Node) -> None:
        self.nodes, self.steps = [], []
        self.extents = list(node.space)
        self.reduced = [axis >= len(node.shape) for axis in range(len(node.space))]
        self.combine = node.op if node.kind == "reduce" else None
        self._known: dict[tuple, int] = {}
        self.include(node)

    def include(self, node: Node) -> None:
        """Compute and store `node` too. Only single numbers share a kernel."""
        self.nodes.append(node)
        here = identity(len(self.extents))
        value = self._computed(node, here)
        if node.kind == "guard":
            self.steps.append(Step("guard", node.dtype, None, (value,)))
            return
        target: Ref = node.op if node.kind == "write" else Ref(node, here[: len(node.shape)], node.space)
        address = target.node.address(target.index, len(self.extents))
        self.steps.append(Step("store", node.dtype, target.node.owner, (value,), address))
        self._known[target.node.owner, address] = value

    def _add(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def _computed(self, node: Node, index: Index) -> int:
        args = tuple(self._value(arg, index) for arg in node.args)
        return (
            self._add(Step(node.kind, node.dtype, node.op, args))
            if node.kind in ("map", "loop") and node.op
            else args[0]
        )

    def _value(self, ref: Ref, reader: Index) -> int:
        node, ndim = ref.node, len(self.extents)
        index = tuple(substitute(form, reader, ndim) for form in ref.index)
        key = (node.owner, node.address(index, ndim)) if node.is_stored else (node, index)
        if key not in self._known:
            if node.is_stored:
                self._known[key] = self._add(Step("load", node.dtype, key[0], (), key[1]))  # type: ignore[arg-type]
            else:
                self._known[key] = (
                    self._add(Step("number", node.dtype, node.op))
                    if node.kind == "number"
                    else self._computed(node, index)
                )
        return self._known[key]

    def arrange(self) -> None:
        """Order the axes as memory has them, and join those that can be one. The first is what gets shared out."""
        forms = [step.address for step in self.steps if step.address]
        guide = max(
            forms, key=lambda form: math.prod(n for n, x in zip(self.extents, form[1:], strict=True) if x), default=()
        )
        guide = self.steps[-1].address if not self.combine else guide
        axes = sorted(
            (axis for axis, n in enumerate(self.extents) if n > 1), key=lambda axis: -abs(guide[axis + 1]) or -math.inf
        )
        kept = axes[:1]
        for axis in axes[1:]:
            outer = kept[-1]
            is_seamless = all(form[outer + 1] == form[axis + 1] * self.extents[axis] for form in forms)
            if is_seamless and self.reduced[outer] == self.reduced[axis] and len(kept) > 1:
                self.extents[axis] *= self.extents[kept.pop()]
            kept.append(axis)
        self.extents, self.reduced = [self.extents[axis] for axis in kept], [self.reduced[axis] for axis in kept]
        self.steps = [
            step._replace(address=(step.address[0], *[step.address[axis + 1] for axis in kept]))
            if step.address
            else step
            for step in self.steps
        ]


class Call(Work):
    """A call of NumPy's own inner loop for a ufunc, or for a matrix product."""

    def __init__(self, node: Node) -> None:
        self.nodes, self.ufunc, refs = [node], node.op, [*node.args, node.whole()]
        addresses = [ref.node.address(ref.index, len(ref.shape)) for ref in refs]
        if self.ufunc is np.matmul:
            *batch, rows, columns = node.shape
            self.extents = [1] * (2 - len(batch)) + batch if len(batch) != 1 else [*batch, 1]
            self.sizes = [self.extents[1], rows, refs[0].shape[-1], columns]
            forms = [(form[0], *[*form[1:-2], 0, 0][:2]) for form in addresses]
            self.strides = [form[2] for form in forms] + [stride for form in addresses for stride in form[-2:]]
            self.work = math.prod(self.sizes) // 16
            self.spans = [
                sum(max(x, 0) * (n - 1) for x, n in zip(form[1 + bool(batch) :], ref.shape[bool(batch) :], strict=True))
                for form, ref in zip(addresses, refs, strict=True)
            ]
        else:
            rows = node.shape[max(range(len(node.shape)), key=lambda axis: node.strides[axis] * (node.shape[axis] > 1))]
            self.extents = [rows, node.size // rows]
            self.sizes, self.strides = self.extents[1:], [ref.node.dtype.itemsize * bool(ref.shape) for ref in refs]
            forms = [
                (form[0], stride * self.sizes[0], stride) for form, stride in zip(addresses, self.strides, strict=True)
            ]
            self.work = self.sizes[0] * 12
            self.spans = [stride * (self.sizes[0] - 1) for stride in self.strides]
        self.reduced = [False, False]
        kinds = ["load"] * len(node.args) + ["store"]
        self.steps = [
            Step(kind, ref.node.dtype, ref.node.owner, (), form)
            for kind, ref, form in zip(kinds, refs, forms, strict=True)
        ]


def kernels_of(nodes: Sequence[Node]) -> list[Work | Node]:
    """The work to be done, in order. A Node among it is left to NumPy."""
    found: list[Array] = []
    for node in choose_stored(nodes):
        last = found[-1] if found else None
        if node.kind == "python":
            found.append(node)
        elif node.kind == "loop" and node.shape:
            found.append(Call(node))
        elif node.kind == "memory":
            continue
        elif not node.space and type(last) is Kernel and not last.extents and len(last.steps) < LONGEST_RUN:
            last.include(node)
        else:
            found.append(Kernel(node))
    for kernel in found:
        if type(kernel) is Kernel and kernel.extents:
            kernel.arrange()
    return found
