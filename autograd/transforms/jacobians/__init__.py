"""A Jacobian: by rows or by columns, and how many of them at a time.

layers  how rows are held while they are mostly zeros
sparse  takes all the rows back at once, for as long as each element matters to only a few
dense   takes them the rest of the way, a chunk at a time
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import os

import numpy as np

from autograd.engine.conjugates import conj
from autograd.engine.interpreters import is_running
from autograd.engine.masks import has_nan
from autograd.engine.observers import is_ordinary
from autograd.engine.ownership import claim
from autograd.graph import Array, Node, ancestors, recording
from autograd.program.stand_ins import Unrepeatable
from autograd.program.tracer import Tracer
from autograd.transforms.forward import pushed
from autograd.transforms.jacobians.dense import Dense
from autograd.transforms.jacobians.sparse import Sparse
from autograd.transforms.tape import Tape

# Elements in a sweep's largest gradient. Eagerly it had best stay in the cache; under jit, each sweep adds code.
CHUNK, CHUNK_UNDER_JIT = 1 << 17, 1 << 23
FEWEST_ROWS = 3  # fewer are quicker one by one


def _all_at_once(tape: Tape, order: list[Node], start: Sparse, rows: range) -> list[Array] | None:
    """Some rows of the Jacobians, from where the sparse pass left off. None if they have to be found one by one."""
    dense = Dense(start, rows)
    try:
        for node in order:
            dense.step(node)
    except Unrepeatable:
        return None
    except Exception:
        if not tape.has_users_rules():  # which may take only one row
            raise
        return None
    sent = {node: dense.take(node) for node in tape.nodes}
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


@np.errstate(all="ignore")
def _rows(tape: Tape, k: int, seed: complex = 1) -> list[Array]:
    """The Jacobian of output `k` for each input, shaped (output size, input size)."""
    y, is_traced = tape.outputs[k], is_running(Tracer)
    if not (y.size and y.node and (tape.between is None or y.node in tape.between)):
        return [np.zeros((y.size, x.size), x.dtype) for x in tape.nodes.values()]
    # A pass that is recorded needs its masks, and debug has to see each pass.
    if y.size < FEWEST_ROWS or (tape.is_open and recording.get()) or not (is_traced or is_ordinary()):
        return _one_by_one(tape, k, range(y.size), seed)
    nodes = tape.graph if len(tape.outputs) == 1 else ancestors([y.node], tape.since)
    nodes = nodes if tape.between is None else nodes & tape.between
    order = sorted(nodes, key=operator.attrgetter("time"), reverse=True)
    largest = _largest(nodes)
    start = Sparse(y, seed.conjugate(), nodes, largest, is_traced)
    for node in order:
        if node in start.left:
            start.step(node)
    if len(chunks := _chunks(largest, y.size)) > 1 and not is_traced:  # the largest nodes may be behind us
        ahead = (nodes & ancestors(start.left, tape.since)).difference(tape.nodes)
        chunks = _chunks(_largest(ahead), y.size, room=start.held // 4)  # few, as each looks through all that is held
    return _joined([_all_at_once(tape, order, start, rows) or _one_by_one(tape, k, rows, seed) for rows in chunks])


def _largest(nodes: set[Node]) -> int:
    return max([node.out.size for node in nodes], default=0)


def _chunks(largest: int, count: int, room: int = 0) -> list[range]:
    room = max(room, CHUNK_UNDER_JIT if is_running(Tracer) else CHUNK)
    most = max(room // max(largest, 1), 1 if largest > CHUNK else 8)
    step = math.ceil(count / math.ceil(count / most))
    return [range(start, min(start + step, count)) for start in range(0, count, step)]


def _forwards(tape: Tape, columns: int) -> list[Array] | None:
    """The Jacobians column by column, if all the ops can be run forwards."""
    if not (columns and tape.graph):
        return None
    edges, chunks = [0, *itertools.accumulate(x.size for x in tape.nodes.values())], []
    for chunk in _chunks(_largest(tape.between or tape.graph), columns):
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
        try:
            turned = tape.transposed()  # which has a row for each input, and so far fewer
            by_output = zip(*[_rows(turned, k) for k in range(len(inputs))], strict=True)
            return [y.T.astype(x.dtype, copy=False) for row in by_output for y, x in zip(row, inputs, strict=True)]
        except Exception:
            if not tape.has_users_rules():  # which may take only ndarrays
                raise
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
