"""Comparisons, rankings and signs. No gradient flows through them, but a Hessian has to know where they met a tie."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from autograd.engine import frames
from autograd.engine.dispatch import FUNCTIONS, Function
from autograd.engine.runs import nested_run, run
from autograd.graph import Array, Node
from autograd.ops.constants import constant, heaviside
from autograd.tensor import Primitive, Tensor, wrap

# Whether a comparison takes a tie for above or for below. A test for equality takes it for neither.
TIES_COUNT_AS = {np.greater_equal: 1, np.less: 1, np.less_equal: -1, np.greater: -1, np.equal: 0, np.not_equal: 0}
_equal, _sorted = Primitive(np.equal), Primitive(np.sort, along="axis")


class Tie(NamedTuple):
    """A choice that was made between equal numbers: `outcome = choose(*operands)`."""

    choose: Function
    operands: Sequence[Array]
    outcome: Array
    side: tuple | None  # a node, and how a small step of it would lead to that outcome. None if none would


def _decide(choose: Function, operands: Sequence[Array], is_tied: Callable[[], Array], side: tuple | None) -> Array:
    """`choose(*operands)`. Inside a second derivative a tie is noted and, if the run says how, broken."""
    now = nested_run()
    if not (now and any(_node_of(x) and x.dtype.kind == "f" for x in operands) and np.count_nonzero(is_tied())):
        return choose(*operands)
    outcome = choose(*(now.untie(operands) if now.untie else operands))
    kept = [wrap(x.storage.read(), x.node) if _node_of(x) else np.copy(x) for x in operands]
    now.ties.append(Tie(choose, kept, np.copy(outcome), side))
    return outcome


def _node_of(x: Array) -> Node | None:
    return x.node if isinstance(x, Tensor) else None


def _time_of(x: Array) -> int:
    return node.time if (node := _node_of(x)) else -1


def _may_take_sides(x: Array) -> bool:
    return bool((node := _node_of(x)) and node.op.rules and not ((now := nested_run()) and now.untie))


def _take_side(x: Array, level: Array, sign: int) -> tuple | None:
    """Note on x's node that it counts as above or below `level` wherever the two are equal."""
    if not (_may_take_sides(x) and (type(level) in (int, float) or getattr(level, "shape", None) in ((), x.shape))):
        return None
    numbers = level.detach() if isinstance(level, Tensor) else level
    x.node.notes.setdefault("ties", []).append((numbers, _node_of(level), sign))
    return x.node, _node_of(level), sign


def _comparing(ufunc: np.ufunc, above: int) -> Function:
    """After `z >= 0`, a second derivative has to treat a z of 0 as positive in `abs(z)` too."""
    op = Primitive(ufunc)

    def compare(x: Array, y: Array) -> Array:
        if not (run.get() if above else nested_run()):
            return op(x, y)
        if not above and frames.is_ours(frames.name_of_caller(skip=1)[0]):
            return op(x, y)  # where a function of ours tests for a special point, it has seen to the derivatives there
        newer, level, sign = (x, y, above) if _time_of(x) > _time_of(y) else (y, x, -above)
        side = _take_side(newer, level, sign) if above else None
        return _decide(op, (x, y), lambda: _equal(x, y), side)

    return compare


def ranked(choose: Function, a: Array, axis: int | None, side: tuple | None = None) -> Array:
    """`choose(a)`, which depends only on the order of the elements along an axis."""

    def is_tied() -> Array:
        rows, along = (a.ravel(), 0) if axis is None or not a.ndim else (a, axis)
        return np.diff(_sorted(rows, axis=along), axis=along) == 0

    return _decide(choose, (a,), is_tied, side)


def _ranking(function: Function) -> Function:
    """After `x.argmax()`, a second derivative has to let the same element win in `x.max()` too."""
    ours, direction, is_sort = constant(function), -1 if function is np.argmax else 1, function is np.argsort

    def rank(a: Array, *args: Array, **options: Array) -> Array:
        axis, side = args[0] if args else options.get("axis", -1 if is_sort else None), None
        if run.get() and _may_take_sides(a) and a.ndim and a.dtype.kind == "f":
            a.node.notes["order"] = axis, direction, options.get("kind") if is_sort else "stable"
            side = a.node, *a.node.notes["order"]
        return ranked(lambda a: ours(a, *args, **options), a, axis, side)

    return rank


def by_sign(choose: Function, x: Array) -> Array:
    """`choose(x)`, which depends only on the signs in `x`."""
    return _decide(lambda y: choose(y if y is x else np.sign(y).astype(x.dtype)), (x,), lambda: _equal(x, 0), None)


def _of_signs(function: Function) -> Function:
    ours = constant(function)
    return lambda a, *args, **options: by_sign(lambda a: ours(a, *args, **options), a)


FUNCTIONS.update({ufunc: _comparing(ufunc, above) for ufunc, above in TIES_COUNT_AS.items()})
FUNCTIONS.update({f: _ranking(f) for f in (np.argmax, np.argmin, np.argsort)})
FUNCTIONS.update({f: _of_signs(f) for f in (np.signbit, np.any, np.all)})
FUNCTIONS[np.heaviside] = lambda x1, x2: by_sign(lambda x1: heaviside(x1, x2), x1)
