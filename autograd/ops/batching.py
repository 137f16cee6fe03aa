"""How to do an op for many rows at once: as one op, on arrays that have the rows along a new first axis.

Only forward ops are batched. The result is an ordinary call, so its rules come along.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from autograd.engine.buffering import pairwise
from autograd.graph import Array, Options
from autograd.ops.einsum import contract
from autograd.ops.elementwise import multiply
from autograd.ops.indexing import add_at, is_basic, pieces_of, scatter
from autograd.ops.shapes import shaped, spread
from autograd.tensor import Primitive

ROWS = 1000  # the label of the new axis in a contraction, beyond that of any letter


class Call(NamedTuple):
    op: Primitive
    args: Sequence[Array]
    kwargs: Options
    places: Sequence[int] = ()  # where each of the original arguments now is, if they have moved


Marks = Sequence[bool]  # which arguments have the new axis
Rule = Callable[[Call, Marks, int], Call | None]


def rule_for(op: Primitive) -> Rule | None:
    general = _along_axes if op.along else _broadcasting if op.elementwise or op.core else None
    return _RULES.get(op) or _RULES.get(op.like) or general


def batched(call: Call, marks: Marks, size: int) -> Call | None:
    """One call that does `size` rows' worth, or None if there is no such call."""
    rule = rule_for(call.op)
    return rule(call, marks, size) if rule else None


def with_rows(x: Array, size: int) -> Array:
    """`x` for each row, with no copy."""
    return spread(x if hasattr(x, "shape") else np.asarray(x), shape=(size, *np.shape(x)))


def _all_marked(args: Sequence[Array], marks: Marks, size: int) -> list[Array]:
    return [x if mark else with_rows(x, size) for x, mark in zip(args, marks, strict=True)]


def _with_rank(x: Array, rank: int) -> Array:
    """Broadcasting counts axes from the right, so any that a row lacks go in after the new one."""
    return shaped(x, (x.shape[0], *[1] * (rank + 1 - x.ndim), *x.shape[1:]))


def _broadcasting(call: Call, marks: Marks, size: int, core: Sequence[int] = ()) -> Call:
    op, args, kwargs, _ = call
    core = core or op.core or [0] * len(args)
    ranks = [getattr(x, "ndim", 0) - mark - n for x, mark, n in zip(args, marks, core, strict=True)]
    most, lifted = max(ranks), [*args]
    for i, mark in enumerate(marks):
        if mark and ranks[i] < most:
            lifted[i] = _with_rank(args[i], most + core[i])
    return Call(op, lifted, kwargs)


def _shifted(axis: Array, rank: int) -> Array:
    if axis is None:
        return tuple(range(1, rank + 1))
    return tuple(_shifted(each, rank) for each in axis) if isinstance(axis, (tuple, list)) else axis + (axis >= 0)


def _along_axes(call: Call, marks: Marks, size: int) -> Call | None:
    op, args, kwargs, _ = call
    args = _all_marked(args, marks, size)
    if args[0].ndim == 1 and op.like is not np.stack:  # NumPy lets a number have an axis 0
        return Call(op, args, kwargs | {op.along: ()}) if kwargs[op.along] is None else None
    return Call(op, args, kwargs | {op.along: _shifted(kwargs[op.along], args[0].ndim - 1)})


def _reduction(call: Call, marks: Marks, size: int) -> Call | None:
    """One with no gradient, such as argmax, which is handed NumPy's own arguments."""
    op, (x, *rest), kwargs, _ = call
    axis = rest[0] if rest else kwargs.get("axis", -1 if op.like is np.argsort else None)
    if len(rest) > 1 or (axis is None and kwargs.get("keepdims")):
        return None
    x, axis = (x.reshape(size, -1), 0) if axis is None else (x, axis)
    return Call(op, [x], kwargs | {"axis": _shifted(axis, x.ndim - 1)})


def _reshape(call: Call, marks: Marks, size: int) -> Call:
    op, (x,), kwargs, _ = call
    shape = kwargs["shape"] if -1 not in kwargs["shape"] else np.empty(x.shape[1:], []).reshape(kwargs["shape"]).shape
    return Call(op, [_with_rank(x, len(shape)) if op is spread else x], {"shape": (size, *shape)})


def _transpose(call: Call, marks: Marks, size: int) -> Call:
    op, (x,), kwargs, _ = call
    axes = range(x.ndim - 1)[::-1] if kwargs["axes"] is None else kwargs["axes"]
    return Call(op, [x], {"axes": (0, *[axis + 1 for axis in axes])})


def _product(call: Call, marks: Marks, size: int) -> Call | None:
    op, (a, b), kwargs, _ = call
    if op is not contract:
        left, right = ((0, 1), (1,))[a.ndim - marks[0] == 1], ((1, 2), (1,))[b.ndim - marks[1] == 1]
        if a.ndim - marks[0] > 2 or b.ndim - marks[1] > 2:
            return _broadcasting(call, marks, size, (2, 2)) if len(left + right) == 4 else None
        if marks[0] != marks[1] and (a if marks[0] else b).ndim == 2 and marks[0]:  # vectors make one matrix
            return call
        kwargs = {"left": left, "right": right, "kept": (*left[:-1], *right[1:])}
    rows = (ROWS + max(kwargs["left"] + kwargs["right"] + (0,)),)
    labels = {
        key: rows * mark + kwargs[key] for key, mark in zip(("left", "right", "kept"), (*marks, True), strict=True)
    }
    return Call(contract, [a, b], labels)


def _rank_of_part(index: Sequence[Array], shape: Sequence[int]) -> int:
    kinds = [*map(type, index)]
    return len(shape) - kinds.count(int) + kinds.count(type(None))


def _index(index: Sequence[Array], marks: Marks, size: int, shape: Sequence[int]) -> tuple[list[Array], int] | None:
    """An index that picks each row's elements from that row, and the rank of what one row gets."""
    if is_basic(index):
        return [slice(None), *index], _rank_of_part(index, shape)
    index = [np.array(part) if type(part) is bool else part for part in index]
    if any(mark and part.dtype == bool for part, mark in zip(index, marks, strict=True)):
        return None
    # NumPy puts the axes that index arrays make where those arrays stood or, if they stood apart, first.
    places = [i for i, part in enumerate(index) if not (part is None or part is ... or type(part) is slice)]
    are_together = places[-1] - places[0] < len(places)
    ranks = [1 if part.dtype == bool else part.ndim - marks[i] for i, part in enumerate(index) if hasattr(part, "ndim")]
    taken = sum(index[i].ndim if getattr(index[i], "dtype", None) is np.dtype(bool) else 1 for i in places)
    rank = len(shape) - taken + max(ranks) + sum(part is None for part in index)
    if are_together and not any(marks):
        return [slice(None), *index], rank
    if are_together and places[0]:
        return None
    parts = [_with_rank(part, max(ranks)) if mark else part for part, mark in zip(index, marks, strict=True)]
    return [np.arange(size).reshape(-1, *[1] * max(ranks)), *parts], rank


def _gather(call: Call, marks: Marks, size: int) -> Call | None:
    op, (x, *index), *_ = call
    if not (found := _index(index, marks[1:], size, x.shape[marks[0] :])):
        return None
    rows, *index = found[0]
    return Call(op, [x, rows, *index] if marks[0] else [shaped(x, (1, *x.shape)), 0 * rows, *index], {})


def _piece(values: Array, index: Sequence[Array], marks: Marks, size: int, shape: Sequence[int]) -> list[Array] | None:
    """Values, and the index that they are written at."""
    if not (found := _index(index, marks[1:], size, shape)) or np.ndim(values) - marks[0] > found[1]:
        return None
    return [_with_rank(values, found[1]) if marks[0] else values, *found[0]]


def _assign(call: Call, marks: Marks, size: int) -> Call | None:
    op, (x, values, *index), *_ = call
    x = x if marks[0] else with_rows(x, size)
    return ((piece := _piece(values, index, marks[1:], size, x.shape[1:])) and Call(op, [x, *piece], {})) or None


def _scatter(call: Call, marks: Marks, size: int) -> Call | None:
    op, args, kwargs, _ = call
    start, lengths = int(op is add_at), kwargs["lengths"]
    lifted = _all_marked(args[:start], marks[:start], size)
    shape = lifted[0].shape[1:] if lifted else kwargs["shape"]
    for (values, index), (mark, index_marks) in zip(
        pieces_of(args[start:], lengths), pieces_of(marks[start:], lengths), strict=True
    ):
        if not (piece := _piece(values, index, (mark, *index_marks), size, shape)):
            return None
        lifted += piece
    options = {"lengths": tuple(n + 1 for n in lengths)}
    pieces = [0] * start + [k for k, n in enumerate(lengths) for _ in range(n + 1)]  # each gains an index for the rows
    return Call(
        op, lifted, options if start else options | {"shape": (size, *shape)}, [i + k for i, k in enumerate(pieces)]
    )


_multiply_rows = multiply.but(forward=functools.partial(pairwise, np.multiply))  # rows are often short

_RULES: dict[object, Rule] = {
    multiply: lambda call, marks, size: _broadcasting(call._replace(op=_multiply_rows), marks, size),
    **dict.fromkeys((np.argmax, np.argmin, np.argsort, np.any, np.all, np.count_nonzero), _reduction),
    **dict.fromkeys((np.reshape, np.broadcast_to), _reshape),
    **dict.fromkeys((np.matmul, np.dot, np.einsum), _product),
    **dict.fromkeys((scatter, add_at), _scatter),
    np.transpose: _transpose,
    operator.getitem: _gather,
    operator.setitem: _assign,
}
