"""Derivatives of functions. All of them are the one backward sweep, run on a function's own graph."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd import errors, snapshots
from autograd.backward import gradients, unit_seed
from autograd.graph import Array, Node, ancestors, clock, mode, no_grad
from autograd.sums import is_sole_owner
from autograd.tensor import Primitive, Tensor, hold, wrap
from autograd.trees import leaves, rebuild, tree_map

Function = Callable[..., Any]
Argnums = int | Sequence[int]

_INPUT = Primitive(np.positive, lambda g, out, x: g, name="input")


def _new_input(x: Any) -> Tensor:
    """A node of its own for each input keeps nested derivatives of one variable apart."""
    parents = []
    if type(x) is np.ndarray and x.dtype.kind == "f" and not mode.tracer:
        value = x.copy("K")
    else:
        if x is None or callable(x):
            raise TypeError(
                f"Can't differentiate with respect to a {type(x).__name__}. Choose an argument that holds numbers "
                "with argnums=; for a module's parameters, call loss.backward()."
            )
        tensor = x if isinstance(x, Tensor) else Tensor(x)
        value = (tensor if tensor.dtype.kind == "f" else tensor.astype(np.float64)).frozen()
        if tensor.node and mode.recording:
            parents.append((0, tensor.node))
    return hold(value, Node(_INPUT, [value], {}, value, parents))


class Tape:
    """One run of `f(inputs)`, from which gradients can be pulled any number of times."""

    def __init__(self, f: Function, inputs: Any, since: int | None = None) -> None:
        self.since = next(clock) if since is None else since
        self.inputs = tree_map(_new_input, inputs)
        self.nodes: dict[Node, Any] = {x.node: x.node.out for x in leaves(self.inputs)}  # each input's value
        recording, mode.recording = mode.recording, True
        try:
            self.output = tree_map(_as_output, f(rebuild(self.inputs, leaves(self.inputs))))
        except (TypeError, ValueError) as error:
            if isinstance(error.__cause__, TypeError) and "with a sequence" in str(error):
                raise error.__cause__ from None  # NumPy hides our message about `array[i] = t` behind its own
            if type(inputs) is list and all(type(x) in (int, float) for x in inputs):
                error.add_note("A list is taken as separate inputs. For one vector, pass np.array(x).")
            raise
        finally:
            mode.recording = recording
        self.outputs = leaves(self.output)
        graph = ancestors([y.node for y in self.outputs if y.node], self.since)
        self.is_open = self._reaches_outside(graph)
        self.between = self._made_from_inputs(graph) if self.is_open or since is not None else None

    def _reaches_outside(self, graph: set[Node]) -> bool:
        """Whether it depends on a Tensor that needed a gradient before this run."""
        return any(node.time < self.since or not node.args for node in graph)

    def _made_from_inputs(self, graph: set[Node]) -> set[Node]:
        found = set(self.nodes)
        for node in sorted(graph, key=lambda node: node.time):
            if node.args is None and node.time > self.since:
                raise errors.released(node)
            if any(parent in found for _, parent in node.parents):
                found.add(node)
        return found

    def pull(self, cotangents: Sequence[Array], only_nonzero: bool = False) -> list[Array]:
        """The gradient of each input, given that of each output (or None). Arrays among them are fresh."""
        seeds: dict[Node, Array] = {}
        record = self.is_open
        for y, g in zip(self.outputs, cotangents, strict=True):
            if g is not None and y.node and (self.between is None or y.node in self.between):
                if isinstance(g, Tensor):
                    record = record or g.requires_grad
                seeds[y.node] = seeds[y.node] + g if y.node in seeds else g
        used, lift = seeds if only_nonzero else None, mode.tracer and mode.tracer.lift
        if record and mode.recording:
            lift = lift or (_lift if self.is_open else _lift_as_constant)
            found = gradients(seeds, self.nodes, self.between, lift, used, exact=True)
        elif lift:
            with no_grad():
                found = gradients(seeds, self.nodes, self.between, lift, used)
        else:
            for node, g in seeds.items():
                seeds[node] = g.frozen() if isinstance(g, Tensor) else g
            found = gradients(seeds, self.nodes, self.between, None, used)
        return [_take(found, node) if node in found else np.zeros_like(x) for node, x in self.nodes.items()]

    def release(self, x: Array) -> Array:
        """A result as the caller gets it: an ndarray, unless a gradient still has to flow through it."""
        if not isinstance(x, Tensor):
            return x
        if x.node and mode.recording and self._reaches_outside(ancestors([x.node], self.since)):
            return wrap(x.frozen(), x.node)
        return x.numpy()


def _take(found: dict[Node, Array], node: Node) -> Array:
    return found[node] if is_sole_owner(found, node) or isinstance(found[node], Tensor) else np.array(found[node])


def _lift(value: Any, node: Node | None) -> Any:
    return wrap(value, node) if isinstance(value, (np.ndarray, np.generic)) else value


def _lift_as_constant(value: Any, node: Node | None) -> Any:
    return _lift(value, None)


def _as_output(y: Any) -> Tensor:
    if y is None:
        raise TypeError("The function to differentiate returned None. Does it lack a return statement?")
    return wrap(y.frozen(), y.node) if isinstance(y, Tensor) else Tensor(y)


def _matching_leaves(given: Any, like: Any, what: str) -> list[Array]:
    """The leaves of `given`, in the order, shapes and dtypes of those of `like`."""
    if isinstance(like, dict) and isinstance(given, dict) and like.keys() == given.keys():
        return [x for key in like for x in _matching_leaves(given[key], like[key], what)]
    if isinstance(like, (list, tuple)) and isinstance(given, (list, tuple)) and len(like) == len(given):
        return [x for pair in zip(given, like, strict=True) for x in _matching_leaves(*pair, what)]
    if not isinstance(like, Tensor) or isinstance(given, dict):
        raise ValueError(f"The {what} must be nested as the values that they belong to are: same keys, same lengths.")
    dtype = like.dtype if like.dtype.kind == "f" else None
    array = given.astype(dtype, copy=False) if isinstance(given, Tensor) else snapshots.numbers(given, dtype)
    if array.shape != like.shape:
        raise errors.wrong_shape(what, array.shape, like.shape)
    return [array]


def _record(f: Function, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]) -> Tape:
    """Run `f` with the arguments at `argnums` as the inputs."""
    if not callable(f):
        raise TypeError(f"This takes a function, not a {type(f).__name__}. For a computed loss, call loss.backward().")
    if argnums == 0 and args:
        return Tape(lambda x: f(x, *args[1:], **kwargs), args[0])
    single = not np.iterable(argnums)
    places: list[Any] = [argnums] if single else list(argnums)  # type: ignore[arg-type]
    if not all(-len(args) <= i < len(args) for i in places) or len({i % len(args) for i in places}) < len(places):
        raise TypeError(
            f"argnums={argnums} must name different arguments, given by position. The call has {len(args)}."
        )

    def of_chosen(chosen: Any) -> Any:
        full = list(args)
        for i, x in zip(places, [chosen] if single else chosen, strict=True):
            full[i] = x
        return f(*full, **kwargs)

    return Tape(of_chosen, args[places[0]] if single else tuple(args[i] for i in places))


def _scalar_gradient(tape: Tape) -> Any:
    y = tape.output
    if not isinstance(y, Tensor) or y.size != 1:
        found = f"shape {y.shape}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
        raise ValueError(f"grad needs a function that returns a scalar, not {found}. Sum it, or use jacobian.")
    return rebuild(tape.inputs, map(tape.release, tape.pull([unit_seed(y)])))


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of a scalar function, nested like the argument or arguments at `argnums`.

    >>> grad(grad(np.sin))(np.pi / 2)
    array(-1.)
    """

    @functools.wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        return _scalar_gradient(_record(f, argnums, args, kwargs))

    return gradient


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """As `grad`, but returning `(value, gradient)` from one run of `f`."""

    @functools.wraps(f)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        tape = _record(f, argnums, args, kwargs)
        gradient = _scalar_gradient(tape)
        return tape.release(tape.output) if tape.is_open else tape.output.numpy(), gradient

    return both


def vjp(f: Function, *args: Any) -> tuple[Any, Function]:
    """`f(*args)`, and a function from the output's gradient to a tuple of the arguments' gradients."""
    tape = Tape(lambda inputs: f(*inputs), args)

    def pullback(cotangent: Any) -> Any:
        given = _matching_leaves(cotangent, tape.output, "cotangents")
        keep = mode.recording and any(isinstance(g, Tensor) and g.node for g in given)
        pulled = tape.pull(given)
        return rebuild(tape.inputs, [g if keep and isinstance(g, Tensor) else tape.release(g) for g in pulled])

    return tree_map(tape.release, tape.output), pullback


def _transposed(tape: Tape) -> Tape:
    """A backward pass is linear in its seed, so going back through it pushes tangents forward."""
    # Any seed will do, but seeds that cancel would pass for a true zero behind an overflow.
    seeds = [np.full(y.shape, math.sqrt(k + 2), y.dtype) for k, y in enumerate(tape.outputs)]
    return Tape(tape.pull, seeds, tape.since)


def jvp(f: Function, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*args)` and its derivative in the direction `tangents`, which has one entry per argument."""
    if not isinstance(args, (list, tuple)) or not isinstance(tangents, (list, tuple)):
        raise TypeError("jvp takes its arguments and tangents as tuples: jvp(f, (x,), (v,)).")
    tape = Tape(lambda inputs: f(*inputs), args)
    pushed = _transposed(tape).pull(_matching_leaves(tangents, tape.inputs, "tangents"))
    return tree_map(tape.release, tape.output), rebuild(tape.output, map(tape.release, pushed))


def _rows(tape: Tape) -> list[list[Array]]:
    """The Jacobian of each output for each input, shaped (output size, input size)."""
    blocks = []
    for k, y in enumerate(tape.outputs):
        rows = []
        for element in range(y.size):
            cotangents: list[Any] = [None] * len(tape.outputs)
            cotangents[k] = np.zeros(y.shape, y.dtype)
            cotangents[k].flat[element] = 1
            rows.append([g.reshape(-1) for g in tape.pull(cotangents, only_nonzero=True)])
        empty = [np.zeros((0, x.size), x.dtype) for x in tape.nodes.values()]
        blocks.append([np.stack(column) for column in zip(*rows, strict=True)] if rows else empty)
    return blocks


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Every derivative of `f`, shaped `output.shape + input.shape`."""

    @functools.wraps(f)
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        tape = _record(f, argnums, args, kwargs)
        shapes = [x.shape for x in tape.nodes.values()]
        if sum(y.size for y in tape.outputs) > 4 * sum(map(math.prod, shapes)) + 16:  # a pass per input is fewer
            blocks = [[block.T for block in column] for column in zip(*_rows(_transposed(tape)), strict=True)]
        else:
            blocks = _rows(tape)
        nested = [
            rebuild(tape.inputs, [tape.release(b.reshape(y.shape + s)) for b, s in zip(row, shapes, strict=True)])
            for y, row in zip(tape.outputs, blocks, strict=True)
        ]
        return rebuild(tape.output, nested)

    return derivatives


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """Every second derivative of `f`, shaped `output.shape + input.shape + input.shape`."""
    return jacobian(jacobian(f, argnums), argnums)


def hvp(f: Function, x: Any, v: Any) -> Any:
    """The Hessian of the scalar function `f` at `x`, times `v`, without forming the Hessian."""
    return vjp(grad(f), x)[1](v)[0]
