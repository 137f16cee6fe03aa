"""Derivatives of functions. All of them are the one backward sweep, run on a function's own graph."""

import functools
from collections.abc import Sequence
from typing import Never

import numpy as np

from autograd.engine import errors, habits
from autograd.engine.dispatch import Function
from autograd.engine.inputs import numbers, unit_seed
from autograd.engine.trees import Tree, children, is_nest, rebuild, tree_map
from autograd.graph import Array, Options, recording
from autograd.ops.constants import needs_gradient
from autograd.ops.shapes import shaped
from autograd.tensor import Tensor
from autograd.transforms.forward import pushed
from autograd.transforms.tape import Tape

Argnums = int | Sequence[int]


def _matching_leaves(given: Tree, like: Tree, what: str) -> list[Array]:
    """The leaves of `given`, in the order, shapes and dtypes of those of `like`."""
    is_nested = is_nest(type(like))
    if is_nested and is_nest(type(given)) and (ours := children(like)).keys() == (theirs := children(given)).keys():
        return [x for key in ours for x in _matching_leaves(theirs[key], ours[key], what)]
    if is_nested or isinstance(given, dict):
        raise ValueError(f"The {what} must be nested as the values that they belong to are: same keys, same lengths.")
    dtype = like.dtype if like.dtype.kind in "fc" else None
    array = given.astype(dtype, copy=False) if isinstance(given, Tensor) else numbers(given, dtype)
    if array.shape != like.shape:
        raise errors.wrong_shape(what, array.shape, like.shape)
    return [array]


def _record(f: Function, argnums: Argnums, args: Sequence[Tree], kwargs: Options, has_aux: bool = False) -> Tape:
    """Run `f` with the arguments at `argnums` as the inputs."""
    if not callable(f):
        raise TypeError(f"This takes a function, not a {type(f).__name__}. For a computed loss, call loss.backward().")
    if argnums == 0 and args:
        return Tape(f if len(args) == 1 and not kwargs else lambda x: f(x, *args[1:], **kwargs), args[0], has_aux)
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

    return Tape(of_chosen, args[places[0]] if single else tuple(args[i] for i in places), has_aux)


def _scalar_gradient(tape: Tape) -> Tree:
    y = tape.output
    if not isinstance(y, Tensor) or y.size != 1:
        found = f"shape {y.shape}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
        fix = "For a loss and something else, pass has_aux=True." if type(y) is tuple else "Sum it, or use jacobian."
        raise ValueError(f"grad needs a function that returns a scalar, not {found}. {fix}")
    seed = unit_seed(y._storage.value)
    return rebuild(tape.inputs, map(tape.release, tape.derive(lambda tape: tape.pull([seed], is_last=True))))


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False, **unknown: Never) -> Function:
    """The gradient of a scalar function, nested like the argument or arguments at `argnums`.

    With `has_aux`, `f` returns `(scalar, anything)`, and this gives `(gradient, anything)`.

    >>> grad(grad(np.sin))(np.pi / 2)
    array(-1.)
    """
    if isinstance(f, Tensor):
        raise TypeError(f"grad was given a Tensor. {habits.advice('autograd.grad')}")
    if unknown:
        raise habits.unknown_options("grad", unknown)

    @functools.wraps(f, updated=())
    def gradient(*args: object, **kwargs: object) -> Tree:
        tape = _record(f, argnums, args, kwargs, has_aux)
        return (_scalar_gradient(tape), tape.aux()) if has_aux else _scalar_gradient(tape)

    return gradient


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but returning `(value, gradient)` from one run of `f`. With `has_aux`, the value is f's pair."""

    @functools.wraps(f, updated=())
    def both(*args: object, **kwargs: object) -> tuple[Tree, Tree]:
        tape = _record(f, argnums, args, kwargs, has_aux)
        gradient = _scalar_gradient(tape)
        value = tape.release(tape.output)
        return (value, tape.aux()) if has_aux else value, gradient

    return both


def vjp(f: Function, *args: Tree, has_aux: bool = False) -> tuple:
    """`f(*args)`, and a function from the output's gradient to a tuple of the arguments' gradients.

    With `has_aux`, `f` returns `(result, anything)`, and this gives `(result, that function, anything)`.
    """
    tape = Tape(lambda inputs: f(*inputs), args, has_aux)

    def pullback(cotangent: Tree) -> Tree:
        given = _matching_leaves(cotangent, tape.output, "cotangents")
        keep = recording.get() and any(isinstance(g, Tensor) and g.node for g in given)
        pulled = tape.derive(lambda tape: tape.pull(given))
        return rebuild(tape.inputs, [g if keep and isinstance(g, Tensor) else tape.release(g) for g in pulled])

    return tree_map(tape.release, tape.output), pullback, *([tape.aux()] if has_aux else [])


def jvp(f: Function, args: Sequence[Tree], tangents: Sequence[Tree], has_aux: bool = False) -> tuple:
    """`f(*args)` and its derivative in the direction `tangents`, which has one entry per argument.

    With `has_aux`, `f` returns `(result, anything)`, and this gives `(result, derivative, anything)`.
    """
    if not isinstance(args, (list, tuple)) or not isinstance(tangents, (list, tuple)):
        raise TypeError("jvp takes its arguments and tangents as tuples: jvp(f, (x,), (v,)).")
    tape = Tape(lambda inputs: f(*inputs), args, has_aux)
    given = _matching_leaves(tangents, tape.inputs, "tangents")
    quick = None if needs_gradient(given) else pushed(tape, given)
    found = [y[...].copy() for y in quick] if quick else tape.derive(lambda tape: tape.transposed().pull(given))
    tangent = rebuild(tape.output, map(tape.release, found))
    return tree_map(tape.release, tape.output), tangent, *([tape.aux()] if has_aux else [])


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Every derivative of `f`, shaped `output.shape + input.shape`."""
    from autograd.transforms.jacobians import blocks  # here, to keep importing quick

    @functools.wraps(f, updated=())
    def derivatives(*args: object, **kwargs: object) -> Tree:
        tape = _record(f, argnums, args, kwargs, has_aux)
        inputs = list(tape.nodes.values())
        if isinstance(tape.output, Tensor) and not tape.output.shape and tape.output.dtype.kind == "f":
            return (_scalar_gradient(tape), tape.aux()) if has_aux else _scalar_gradient(tape)
        found = iter(tape.derive(blocks))
        nested = [
            rebuild(tape.inputs, [tape.release(shaped(next(found), y.shape + x.shape)) for x in inputs])
            for y in tape.outputs
        ]
        return (rebuild(tape.output, nested), tape.aux()) if has_aux else rebuild(tape.output, nested)

    return derivatives


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Every second derivative of `f`, shaped `output.shape + input.shape + input.shape`."""
    return jacobian(jacobian(f, argnums, has_aux), argnums, has_aux)


def hvp(f: Function, x: Tree, v: Tree) -> Tree:
    """The Hessian of the scalar function `f` at `x`, times `v`, without forming the Hessian."""
    return vjp(grad(f), x)[1](v)[0]
