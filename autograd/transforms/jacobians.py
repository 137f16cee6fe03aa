"""The rows of a Jacobian: one sweep carries many, along a new first axis of every gradient."""

from __future__ import annotations

import functools
import itertools
import math
import os
from collections.abc import Iterable

import numpy as np

from autograd.backward import Gradients, Parts, sweep
from autograd.engine.bundles import Bundle, OneOf, pick
from autograd.engine.cache import OUT, reads, values_of
from autograd.engine.conjugates import conj
from autograd.engine.inputs import as_tensor
from autograd.engine.interpreters import is_running
from autograd.engine.masks import has_nan
from autograd.engine.observers import is_ordinary
from autograd.engine.ownership import claim, is_sole_owner
from autograd.engine.snapshots import blank
from autograd.engine.sums import Patch, add_into, unbroadcast, whole
from autograd.graph import Array, Node, recording
from autograd.ops.batching import Call, batched, with_rows
from autograd.ops.einsum import contract
from autograd.ops.indexing import AddedAt, gather, is_basic
from autograd.program.stand_ins import Unrepeatable
from autograd.program.tracer import Tracer
from autograd.tensor import Tensor
from autograd.transforms.forward import pushed
from autograd.transforms.tape import Tape
from autograd.transforms.vmap.rows import over_rows

# Elements in a sweep's largest gradient. Eagerly it had best stay in the cache; under jit, each sweep adds code.
CHUNK, CHUNK_UNDER_JIT = 1 << 17, 1 << 23
FEWEST_ROWS = 3  # fewer are quicker one by one


class Elsewhere(Patch):
    """What the sweep itself is sent. It still sets the order, while `Batched` holds the gradients."""

    merged = ()


class Batched:
    """A step that runs each rule for several `rows` of a Jacobian at once.

    At first each row asks about one element only, its own. As long as the ops keep that so, all the rows fit in one
    array of the node's shape: the diagonal of the matrix that they would make.
    """

    def __init__(self, diagonals: Gradients, rows: range, between: set[Node] | None) -> None:
        self.diagonals, self.totals = diagonals, Gradients()
        self.rows, self.size, self.between = rows, len(rows), between
        self.is_traced = not is_ordinary()

    def __call__(self, node: Node, _: object, positions: Iterable[int]) -> Parts:
        op, parents, between = node.op, node.parents, self.between
        wanted = [i for i in positions if (op.joint or op.rules[i]) and (between is None or parents[i] in between)]
        if not wanted:
            return
        out, args = values_of(node)
        lift = as_tensor if self.is_traced else lambda x: x
        if self.is_traced:
            out, args = as_tensor(out), [*map(as_tensor, args)]
        if node not in self.totals and _spares_a_diagonal(node):
            parts = self._pull_diagonal(node, lift(whole(self.diagonals.pop(node))), out, args, wanted)
        else:
            parts = self._pull(node, lift(self.take(node)), out, args, wanted)
        for i, part in parts:
            if (parent := parents[i]) not in self.totals and parent not in self.diagonals:
                yield i, ELSEWHERE
            sums = self.totals if isinstance(part, Patch) or part.ndim > args[i].ndim else self.diagonals
            if parent in sums:
                add_into(sums, parent, part)
            else:
                sums[parent] = part

    def take(self, node: Node) -> Array:
        """All that a node was sent, with the rows along a first axis. None if it was sent nothing."""
        diagonal = whole(self.diagonals.pop(node, None))
        if node not in self.totals:
            return None if diagonal is None else self._spelled_out(diagonal)
        self.totals[node] = whole(self.totals[node])
        if diagonal is None:
            return self.totals.pop(node)
        if self.is_traced or not is_sole_owner(self.totals, node):
            return self.totals.pop(node) + self._spelled_out(diagonal)
        return self._spelled_out(diagonal, onto=self.totals.pop(node))

    def _spelled_out(self, diagonal: Array, onto: Array = None) -> Array:
        start, stop, n = self.rows.start, self.rows.stop, diagonal.size
        if isinstance(diagonal, Tensor):
            return np.where(np.eye(self.size, n, start, bool), diagonal.reshape(n), 0).reshape(-1, *diagonal.shape)
        matrix = np.zeros((self.size, *diagonal.shape), diagonal.dtype) if onto is None else onto
        matrix.flat[start :: n + 1] += diagonal.flat[start:stop]
        return matrix

    def _pull_diagonal(self, node: Node, diagonal: Array, out: Array, args: Array, wanted: list[int]) -> Parts:
        if node.op.like in (np.matmul, np.dot):  # each output is made by one row of the matrix
            (i,), rows = wanted, slice(self.rows.start, self.rows.stop)
            part = diagonal[rows, None] * (args[0] if i else args[1].T)[rows]
            yield i, self._fitted(part, part.shape, args[i], node)
            return
        for i, part in node.op.pull(diagonal, out, args, node.kwargs, wanted):
            if args[i].size == out.size:
                yield i, unbroadcast(part, args[i], node.op)
            else:
                yield i, self._summed(self._spelled_out(part), args[i], node)

    def _pull(self, node: Node, g: Array, out: Array, args: Array, wanted: list[int]) -> Parts:
        op = node.op
        if op is pick:
            yield 0, OneOf(g, node.kwargs["index"], Bundle(self._blank(x) for x in node.kwargs["blanks"]))
        elif op.elementwise and op.is_plain:  # g broadcasts against the operands as they are
            for i, part in op.pull(g, out, args, node.kwargs, wanted):
                yield i, self._summed(part, args[i], node)
        elif op is gather and is_basic(args[1:]):  # the commonest by far, and so worth a short cut
            yield 0, AddedAt(g, (slice(None), *args[1:]), (self.size, *args[0].shape))
        else:
            for group in [wanted] if op.joint else [[i] for i in wanted]:
                yield from self._through_batched_op(node, g, out, args, group)

    def _through_batched_op(self, node: Node, g: Array, out: Array, args: Array, group: list[int]) -> Parts:
        """Had the arguments in `group` been the same for each row, the op's batched form would have made the output."""
        op, read = node.op, reads(node.op, tuple(group))
        marks = [i in group for i in range(len(args))]
        stretched = [
            x if not marks[i] else with_rows(x, self.size) if i in read else self._blank(x) for i, x in enumerate(args)
        ]
        if not (op.core or isinstance(out, tuple)) and (
            call := batched(Call(op, stretched, node.kwargs), marks, self.size)
        ):
            rows = with_rows(out, self.size) if OUT in read else self._blank(out)
            places = {call.places[i] if call.places else i: i for i in group}
            for place, part in call.op.pull(g, rows, call.args, call.kwargs, places):
                if call.op is contract and type(part) is np.ndarray:  # or all that follows would go in short runs
                    part = np.ascontiguousarray(part)
                yield places[place], self._fitted(part, call.args[place].shape, args[places[place]], node)
            return

        def one_row(*parts: Array) -> list[Array]:
            tensors = [*map(as_tensor, args)]
            pulled = op.pull(
                Bundle(parts) if isinstance(g, tuple) else parts[0], as_tensor(out), tensors, node.kwargs, group
            )
            return [whole(unbroadcast(part, args[i], node.op)) for i, part in pulled]

        parts = list(g) if isinstance(g, tuple) else [g]
        for i, part in zip(group, over_rows(one_row, parts, [True] * len(parts)), strict=True):
            yield i, part.numpy() if isinstance(part, Tensor) and not self.is_traced else part

    def _blank(self, x: Array) -> np.ndarray:
        return blank((self.size, *x.shape), x.dtype)

    def _summed(self, part: Array, arg: Array, node: Node) -> Array:
        """An elementwise rule's result, summed over what was broadcast in each row."""
        if part.shape[1:] == arg.shape and part.dtype is arg.dtype:
            return part
        return self._fitted(part, (self.size, *[1] * (part.ndim - 1 - arg.ndim), *arg.shape), arg, node)

    def _fitted(self, part: Array, shape: tuple[int, ...], arg: Array, node: Node) -> Array:
        if isinstance(part, Patch) or (part.shape[1:] == arg.shape and part.dtype is arg.dtype):
            return part
        return unbroadcast(part, blank(shape, arg.dtype), node.op).reshape(self.size, *arg.shape)


ELSEWHERE = Elsewhere()


def _spares_a_diagonal(node: Node) -> bool:
    """Whether it keeps each element apart, or is a constant matrix times a vector."""
    op = node.op
    if op.like in (np.matmul, np.dot):
        return node.out.ndim == 1 and [node.args[i].ndim for i in node.parents] == [1]
    return op.is_plain and (op.elementwise or op.like is np.reshape)


def _all_at_once(tape: Tape, y: Tensor, rows: range, seed: complex) -> list[Array] | None:
    """Some rows of the Jacobians of `y`, or None if they have to be found one by one."""
    assert y.node
    step = Batched({y.node: np.full(y.shape, seed.conjugate(), y.dtype)}, rows, tape.between)
    try:
        with np.errstate(all="ignore"):
            for _ in sweep({y.node: ELSEWHERE}, step):
                pass
    except Unrepeatable:
        return None
    sent = {node: step.take(node) for node in tape.nodes}
    found = [
        np.zeros((len(rows), x.size), x.dtype) if sent[node] is None else conj(claim(sent, node)).reshape(len(rows), -1)
        for node, x in tape.nodes.items()
    ]
    # A NaN may be 0 * inf from another row. Only a sweep of its own keeps track of what a row uses.
    return None if any(map(has_nan, found)) else found


def _one_by_one(tape: Tape, k: int, rows: range, seed: complex) -> list[Array]:
    found, y = [], tape.outputs[k]
    for element in rows:
        cotangents: list = [None] * len(tape.outputs)
        cotangents[k] = np.zeros(y.shape, y.dtype)
        cotangents[k].flat[element] = seed
        found.append([g.reshape(1, -1) for g in tape.pull(cotangents)])
    return _joined(found)


def _joined(chunks: list[list[Array]]) -> list[Array]:
    return chunks[0] if len(chunks) == 1 else [np.concatenate(column) for column in zip(*chunks, strict=True)]


def _rows(tape: Tape, k: int, seed: complex = 1) -> list[Array]:
    """The Jacobian of output `k` for each input, shaped (output size, input size)."""
    y, is_traced = tape.outputs[k], is_running(Tracer)
    if not (y.size and y.node and (tape.between is None or y.node in tape.between)):
        return [np.zeros((y.size, x.size), x.dtype) for x in tape.nodes.values()]
    # A pass that is recorded needs its masks, and debug has to see each pass.
    if y.size < FEWEST_ROWS or (tape.is_open and recording.get()) or not (is_traced or is_ordinary()):
        return _one_by_one(tape, k, range(y.size), seed)
    return _joined(
        [_all_at_once(tape, y, rows, seed) or _one_by_one(tape, k, rows, seed) for rows in _chunks(tape, y.size)]
    )


def _chunks(tape: Tape, count: int) -> list[range]:
    largest = max(node.out.size for node in tape.between or tape.graph)
    most = max((CHUNK_UNDER_JIT if is_running(Tracer) else CHUNK) // max(largest, 1), 1 if largest > CHUNK else 8)
    step = math.ceil(count / math.ceil(count / most))
    return [range(start, min(start + step, count)) for start in range(0, count, step)]


def _forwards(tape: Tape, columns: int) -> list[Array] | None:
    """The Jacobians column by column, if all the ops can be run forwards."""
    if not (columns and tape.graph):
        return None
    edges, chunks = [0, *itertools.accumulate(x.size for x in tape.nodes.values())], []
    for chunk in _chunks(tape, columns):
        tangents = [
            np.eye(len(chunk), x.size, chunk.start - start, x.dtype).reshape(len(chunk), *x.shape)
            for x, start in zip(tape.nodes.values(), edges, strict=False)
        ]
        if not (found := pushed(tape, tangents, (len(chunk),))):
            return None
        chunks.append(found)
    parts = [
        y[start:end].reshape(end - start, y.size // columns).T
        for y in _joined(chunks)
        for start, end in itertools.pairwise(edges)
    ]
    return [y.astype(x.dtype, "C") for y, x in zip(parts, itertools.cycle(tape.nodes.values()))]


def _complex_block(of_real: Array, of_imag: Array) -> Array:
    """The derivatives of a complex output, from the gradients of its two parts."""
    if of_real.dtype.kind != "c":
        return of_real + 1j * of_imag
    rounding = np.finfo(of_real.dtype).eps ** 0.5 * np.max(abs(of_real), initial=0)
    if np.any(abs(of_imag - 1j * of_real) > rounding):
        raise ValueError(
            "This function from complex numbers to complex numbers has no one Jacobian: it depends on conj(z) too, "
            "as abs, real and most gradients do. Use jvp, vjp or hvp, or pass the real and imaginary parts apart."
        )
    return np.conj(of_real)


def blocks(tape: Tape) -> list[Array]:
    """The Jacobian of each output for each input."""
    inputs = tape.nodes.values()
    rows, columns = sum(y.size for y in tape.outputs), sum(x.size for x in inputs)
    _check_fits(rows, columns, sum(x.nbytes for x in inputs))
    if rows > columns and (found := _forwards(tape, columns)):
        return found
    if rows > 4 * columns + 16 and all(x.dtype.kind != "c" for x in (*tape.outputs, *inputs)):
        turned = tape.transposed()  # which has a row for each input, and so far fewer
        return [
            block.T for column in zip(*[_rows(turned, k) for k in range(len(inputs))], strict=True) for block in column
        ]
    found = []
    for k, y in enumerate(tape.outputs):
        found += map(_complex_block, _rows(tape, k), _rows(tape, k, 1j)) if y.dtype.kind == "c" else _rows(tape, k)
    return found


@functools.cache
def _memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 64 << 30


def _check_fits(rows: int, columns: int, row_bytes: int) -> None:
    if 2 * rows * row_bytes > _memory():  # the rows, and the matrix that is made of them
        raise MemoryError(
            f"A matrix of {rows:,} by {columns:,} derivatives takes {rows * row_bytes / 1e9:,.1f} GB, which won't fit "
            "in memory. Multiply by it without forming it: use hvp for a Hessian, and jvp or vjp for a Jacobian."
        )
