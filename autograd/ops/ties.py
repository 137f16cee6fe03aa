"""Comparisons, rankings and signs. No gradient flows through them, but they tell a Hessian which side a tie is on."""

from typing import Any

import numpy as np

from autograd.engine.disguise import run
from autograd.engine.dispatch import FUNCTIONS, Function
from autograd.graph import Array
from autograd.ops.constants import constant
from autograd.ops.elementwise import is_zero
from autograd.tensor import Primitive, Tensor, wrap

TIES_COUNT_AS = {np.greater_equal: 1, np.less: 1, np.less_equal: -1, np.greater: -1}  # above or below


def _ordering(ufunc: np.ufunc, side: int) -> Function:
    """After `z >= 0`, a second derivative has to treat a z of 0 as positive in `abs(z)` too."""
    op = Primitive(ufunc)

    def compare(x: Array, y: Array) -> Array:
        result = op(x, y)
        if not run.get():
            return result
        if _time_of(x) > _time_of(y):
            _note_tie(x, y, side)
        else:
            _note_tie(y, x, -side)
        return result

    return compare


def _time_of(x: Array) -> int:
    return node.time if (node := getattr(x, "node", None)) else -1


def _note_tie(x: Array, level: Array, side: int) -> None:
    is_comparable = type(level) in (int, float) or getattr(level, "shape", None) in ((), getattr(x, "shape", ()))
    if _time_of(x) >= 0 and x.node.op.rules and is_comparable:
        numbers = level.detach() if isinstance(level, Tensor) else level
        x.node.notes.setdefault("ties", []).append((numbers, getattr(level, "node", None), side))


def _ranking(function: Any) -> Function:
    """After `x.argmax()`, a second derivative has to let the same element win in `x.max()` too."""
    ours, direction = constant(function), -1 if function is np.argmax else 1

    def rank(a: Array, *args: Array, **options: Array) -> Array:
        if run.get() and _time_of(a) >= 0 and a.node.op.rules and a.ndim and a.dtype.kind == "f":
            axis = args[0] if args else options.get("axis", -1 if function is np.argsort else None)
            a.node.notes["order"] = axis, direction, options.get("kind") if function is np.argsort else "stable"
        return ours(a, *args, **options)

    return rank


_sign, sign_at_a_tie = Primitive(np.sign), Primitive(np.sign, None, ties=is_zero)


class _Signs(Tensor):
    """They have a node, but no gradient to lose. So they may be converted as freely as an ndarray."""

    __slots__ = ()
    requires_grad = property(lambda self: self.node is not None and self.node.op is not sign_at_a_tie)  # type: ignore[assignment]
    is_leaf = False


def real_sign(x: Array) -> Array:
    """A constant. But a second derivative has to find a sign of 0 in the graph, to give it a side."""
    signs = _sign(x)
    is_nested = x.node and (now := run.get()) and (now.outer or any(node.parents for node in now.inputs))
    if not (is_nested and np.count_nonzero(signs) < x.size):
        return signs
    signs = sign_at_a_tie(x)
    return wrap(signs.storage.read(), signs.node, _Signs) if signs.node else signs.numpy()


FUNCTIONS.update({ufunc: _ordering(ufunc, side) for ufunc, side in TIES_COUNT_AS.items()})
FUNCTIONS.update({f: _ranking(f) for f in (np.argmax, np.argmin, np.argsort)})
