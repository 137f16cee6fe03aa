"""Derivatives of functions. All of them are the one backward sweep, run on a function's own graph."""

import functools
import math
import os
from collections.abc import Sequence

import numpy as np

from autograd.engine import errors
from autograd.engine.dispatch import Function
from autograd.engine.inputs import numbers, unit_seed
from autograd.engine.trees import Tree, rebuild, tree_map
from autograd.graph import Array, Options, recording
from autograd.tensor import Tensor
from autograd.transforms.tape import Tape

Argnums = int | Sequence[int]


def _matching_leaves(given: Tree, like: Tree, what: str) -> list[Array]:
    """The leaves of `given`, in the order, shapes and dtypes of those of `like`."""
    if isinstance(like, dict) and isinstance(given, dict) and like.keys() == given.keys():
        return [x for key in like for x in _matching_leaves(given[key], like[key], what)]
    if isinstance(like, (list, tuple)) and isinstance(given, (list, tuple)) and len(like) == len(given):
        return [x for pair in zip(given, like, strict=True) for x in _matching_leaves(*pair, what)]
    if not isinstance(like, Tensor) or isinstance(given, dict):
        raise ValueError(f"The {what} must be nested as the values that they belong to are: same keys, same lengths.")
    dtype = like.dtype if like.dtype.kind in "fc" else None
    array = given.astype(dtype, copy=False) if isinstance(given, Tensor) else numbers(given, dtype)
    if array.shape != like.shape:
        raise errors.wrong_shape(what, array.shape, like.shape)
    return [array]


def _record(f: Function, argnums: Argnums, args: Sequence[Tree], kwargs: Options) -> Tape:
    """Run `f` with the arguments at `argnums` as the inputs."""
    if not callable(f):
        raise TypeError(f"This takes a function, not a {type(f).__name__}. For a computed loss, call loss.backward().")
    if argnums == 0 and args:
        return Tape(lambda x: f(x, *args[1:], **kwargs), args[0])
    single = not np.iterable(argnums)
    places: list = [argnums] if single else list(argnums)  # type: ignore[arg-type]
    if not all(-len(args) <= i < len(args) for i in places) or len({i % len(args) for i in places}) < len(places):
        raise TypeError(
            f"argnums={argnums} must name different arguments, given by position. The call has {len(args)}."
        )

    def of_chosen(chosen: Tree) -> Tree:
        full = list(args)
        for i, x in zip(places, [chosen] if single else chosen, strict=True):
            full[i] = x
        return f(*full, **kwargs)

    return Tape(of_chosen, args[places[0]] if single else tuple(args[i] for i in places))


def _scalar_gradient(tape: Tape) -> Tree:
    y = tape.output
    if not isinstance(y, Tensor) or y.size != 1:
        found = f"shape {y.shape}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
        raise ValueError(f"grad needs a function that returns a scalar, not {found}. Sum it, or use jacobian.")
    return rebuild(tape.inputs, map(tape.release, tape.derive(lambda tape: tape.pull([unit_seed(y)]))))


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of a scalar function, nested like the argument or arguments at `argnums`.

    >>> grad(grad(np.sin))(np.pi / 2)
    array(-1.)
    """

    @functools.wraps(f)
    def gradient(*args: object, **kwargs: object) -> Tree:
        return _scalar_gradient(_record(f, argnums, args, kwargs))

    return gradient


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """As `grad`, but returning `(value, gradient)` from one run of `f`."""

    @functools.wraps(f)
    def both(*args: object, **kwargs: object) -> tuple[Tree, Tree]:
        tape = _record(f, argnums, args, kwargs)
        gradient = _scalar_gradient(tape)
        return tape.release(tape.output) if tape.is_open else tape.output.detach().numpy(), gradient

    return both


def vjp(f: Function, *args: Tree) -> tuple[Tree, Function]:
    """`f(*args)`, and a function from the output's gradient to a tuple of the arguments' gradients."""
    tape = Tape(lambda inputs: f(*inputs), args)

    def pullback(cotangent: Tree) -> Tree:
        given = _matching_leaves(cotangent, tape.output, "cotangents")
        keep = recording.get() and any(isinstance(g, Tensor) and g.node for g in given)
        pulled = tape.derive(lambda tape: tape.pull(given))
        return rebuild(tape.inputs, [g if keep and isinstance(g, Tensor) else tape.release(g) for g in pulled])

    return tree_map(tape.release, tape.output), pullback


def _transposed(tape: Tape) -> Tape:
    """A backward pass is linear in its seed, so going back through it pushes tangents forward."""
    # Any seed will do, but seeds that cancel would pass for a true zero behind an overflow.
    seeds = [np.full(y.shape, math.sqrt(k + 2), y.dtype) for k, y in enumerate(tape.outputs)]
    return Tape(tape.pull, seeds, tape.since)


def jvp(f: Function, args: Sequence[Tree], tangents: Sequence[Tree]) -> tuple[Tree, Tree]:
    """`f(*args)` and its derivative in the direction `tangents`, which has one entry per argument."""
    if not isinstance(args, (list, tuple)) or not isinstance(tangents, (list, tuple)):
        raise TypeError("jvp takes its arguments and tangents as tuples: jvp(f, (x,), (v,)).")
    tape = Tape(lambda inputs: f(*inputs), args)
    given = _matching_leaves(tangents, tape.inputs, "tangents")
    pushed = tape.derive(lambda tape: _transposed(tape).pull(given))
    return tree_map(tape.release, tape.output), rebuild(tape.output, map(tape.release, pushed))


def _rows(tape: Tape, seed: complex = 1) -> list[list[Array]]:
    """The Jacobian of each output for each input, shaped (output size, input size)."""
    blocks = []
    for k, y in enumerate(tape.outputs):
        rows = []
        for element in range(y.size):
            cotangents: list = [None] * len(tape.outputs)
            cotangents[k] = np.zeros(y.shape, y.dtype)
            cotangents[k].flat[element] = seed if y.dtype.kind == "c" else 1
            rows.append([g.reshape(-1) for g in tape.pull(cotangents)])
        empty = [np.zeros((0, x.size), x.dtype) for x in tape.nodes.values()]
        blocks.append([np.stack(column) for column in zip(*rows, strict=True)] if rows else empty)
    return blocks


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


def _blocks(tape: Tape) -> list[Array]:
    if any(x.dtype.kind == "c" for x in (*tape.outputs, *tape.nodes.values())):
        both = zip(tape.outputs, _rows(tape), _rows(tape, 1j), strict=True)
        return [
            _complex_block(*pair) if y.dtype.kind == "c" else pair[0]
            for y, *rows in both
            for pair in zip(*rows, strict=True)
        ]
    if (
        sum(y.size for y in tape.outputs) > 4 * sum(x.size for x in tape.nodes.values()) + 16
    ):  # a pass per input is fewer
        return [block.T for column in zip(*_rows(_transposed(tape)), strict=True) for block in column]
    return [block for row in _rows(tape) for block in row]


def _check_fits(rows: int, columns: int, row_bytes: int) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 64 << 30
    if 2 * rows * row_bytes > memory:  # the rows, and the matrix that is made of them
        raise MemoryError(
            f"A matrix of {rows:,} by {columns:,} derivatives takes {rows * row_bytes / 1e9:,.1f} GB, which won't fit in "
            "memory. Multiply by it without forming it: use hvp for a Hessian, and jvp or vjp for a Jacobian."
        )


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Every derivative of `f`, shaped `output.shape + input.shape`."""

    @functools.wraps(f)
    def derivatives(*args: object, **kwargs: object) -> Tree:
        tape = _record(f, argnums, args, kwargs)
        inputs = list(tape.nodes.values())
        _check_fits(sum(y.size for y in tape.outputs), sum(x.size for x in inputs), sum(x.nbytes for x in inputs))
        blocks = iter(tape.derive(_blocks))
        nested = [
            rebuild(tape.inputs, [tape.release(next(blocks).reshape(y.shape + x.shape)) for x in inputs])
            for y in tape.outputs
        ]
        return rebuild(tape.output, nested)

    return derivatives


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """Every second derivative of `f`, shaped `output.shape + input.shape + input.shape`."""
    return jacobian(jacobian(f, argnums), argnums)


def hvp(f: Function, x: Tree, v: Tree) -> Tree:
    """The Hessian of the scalar function `f` at `x`, times `v`, without forming the Hessian."""
    return vjp(grad(f), x)[1](v)[0]
