"""Reading part of an array, and the two ops that its gradient needs: scatter and assign."""

from __future__ import annotations

import math
import operator
from sys import getrefcount
from typing import Any

import numpy as np

from autograd.dispatch import implements
from autograd.graph import Array, mode
from autograd.snapshots import blank
from autograd.sums import Patch
from autograd.tensor import Primitive, Tensor, wrap
from autograd.views import View

Index = tuple[Any, ...]

SMALL = 256  # elements; a graph always keeps an array this small, so that pictures can show it
BASIC = frozenset({int, slice, type(None), type(...)})


def parts_of(index: Any) -> Index:
    """An index as a tuple, with each list as an array and each bound of a slice as an integer."""
    return tuple(map(_part, index)) if type(index) is tuple else (_part(index),)


def _part(part: Any) -> Any:
    if type(part) is int:
        return part
    if type(part) is slice:
        if type(part.start) in BASIC and type(part.stop) in BASIC and type(part.step) in BASIC:
            return part
        return slice(*[x if x is None else operator.index(x) for x in (part.start, part.stop, part.step)])
    if isinstance(part, np.integer):
        return int(part)
    if isinstance(part, (list, tuple, range)):
        if any(isinstance(item, Tensor) for item in part):
            return np.stack(part)
        return np.array(part) if np.size(part) else np.array(part, np.intp)
    return part


def is_basic(index: Index) -> bool:
    return BASIC.issuperset(map(type, index))


def _may_repeat(index: Index) -> bool:
    return not is_basic(index) and any(getattr(part, "ndim", 0) and part.dtype != bool for part in index)


def _gather(x: np.ndarray, *index: Any) -> np.ndarray:
    if len(index) == 1 and type(index[0]) is np.ndarray and index[0].dtype.kind == "i" and x.flags.c_contiguous:
        return x.take(index[0], 0) if x.ndim else x[index]
    part = x[index]
    # A small view would pin the whole array, and the next assignment would have to copy it all.
    return part.copy() if part.base is not None and part.size * 8 < x.size else part


def _add_at(total: np.ndarray, index: Index, values: Any) -> None:
    if not _may_repeat(index):
        total[index] += values
    elif len(index) == 1 and total.ndim > 1 and total.flags.c_contiguous:
        # ufunc.at is quick only on one flat axis.
        width = math.prod(total.shape[1:])
        places = index[0].astype(np.intp).reshape(-1, 1) * width + np.arange(width)
        np.add.at(total.reshape(-1), places.reshape(-1), values.reshape(-1))
    else:
        np.add.at(total, index, values)


def pieces_of(operands: tuple[Any, ...], lengths: tuple[int, ...]) -> Any:
    """Split `values, *index, values, *index, ...` into pairs."""
    start = 0
    for length in lengths:
        yield operands[start], operands[start + 1 : start + 1 + length]
        start += 1 + length


def _scatter(*operands: Any, lengths: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    total = np.zeros(shape, operands[0].dtype)
    for values, index in pieces_of(operands, lengths):
        _add_at(total, index, values)
    return total


def _gather_each(g: Array, out: Array, *operands: Any, lengths: tuple[int, ...], shape: Any) -> list[Array]:
    return [part for _, index in pieces_of(operands, lengths) for part in (gather(g, *index), *[None] * len(index))]


class At(Patch):
    """The gradient that is `values` at `index` and zero elsewhere."""

    __slots__ = ("index", "shape", "values")

    def __init__(self, values: Array, index: Index, shape: tuple[int, ...]) -> None:
        self.values, self.index, self.shape = values, index, shape

    def share(self) -> float:
        return self.values.size / math.prod(self.shape) if self.values.size > SMALL else 0

    @staticmethod
    def merge(patches: list[Any]) -> Array:
        holes: list[Any] = []
        operands: list[Any] = []
        lengths: list[int] = []
        for patch in patches:
            if type(patch) is Except:
                holes.append(patch)
            else:
                operands += patch.values, *patch.index
                lengths.append(len(patch.index))
        if len(holes) == 1 and holes[0].is_writable() and not any(isinstance(x, Tensor) for x in operands):
            total = holes[0].values  # in place, so that a loop that fills n rows costs O(n)
            total[holes[0].index] = 0
            for values, index in pieces_of(tuple(operands), tuple(lengths)):
                _add_at(total, index, values)
            return total
        shape = patches[0].shape
        terms = [scatter(*operands, lengths=tuple(lengths), shape=shape)] if operands else []
        for hole in holes:
            terms.append(assign(hole.values, 0, *hole.index))
        total = _forgetting(terms[0], shape)
        for term in terms[1:]:
            total = _forgetting(total + _forgetting(term, shape), shape)
        return total


class Except(At):
    """The gradient that is zero at `index` and `values` elsewhere."""

    __slots__ = ()

    def is_writable(self) -> bool:
        if any(isinstance(part, Tensor) for part in self.index):
            return False
        return type(self.values) is np.ndarray and self.values.base is None and getrefcount(self.values) == 2


def _assign(x: np.ndarray, values: Any, *index: Any) -> np.ndarray:
    return assign_in_place(np.array(x), values, *index)


def assign_in_place(x: np.ndarray, values: Any, *index: Any) -> np.ndarray:
    x[index] = values
    return x


def _last_writes(*index: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Where an index names an element several times, only the last value written there counts."""
    slots = np.empty(shape, np.intp)
    written = slots[index]
    order = np.arange(written.size).reshape(written.shape)
    slots[index] = order
    return slots[index] == order


def _assigned_values(g: Array, out: Array, x: Array, values: Array, *index: Any) -> Array:
    gradient = _forgetting(gather(g, *index), x.shape)
    if _may_repeat(index):
        gradient = np.where(last_writes(*index, shape=x.shape), gradient, 0)
    extra = values.ndim - gradient.ndim  # NumPy lets the values have leading axes of size 1
    return gradient.reshape((1,) * extra + gradient.shape) if extra > 0 else gradient


ASSIGN_RULES = lambda g, out, x, values, *index: Except(g, index, x.shape), _assigned_values
ASSIGN_HINT = "The values must broadcast to the shape of the indexed part, and the index must be in range."

gather = Primitive(
    _gather,
    lambda g, out, x, *index: At(g, index, x.shape),
    name="index",
    selects=True,
    hint="Index with integers, slices or boolean masks that fit this shape.",
)
scatter = Primitive(_scatter, _gather_each, moves=True, joint=True)
assign = Primitive(_assign, *ASSIGN_RULES, selects=True, hint=ASSIGN_HINT)
last_writes = Primitive(_last_writes)


def may_forget(x: Tensor) -> bool:
    return x.size > SMALL and mode.thrifty and not (mode.tracer or mode.watcher)


def was_assigned(x: Any) -> bool:
    return x.node is not None and x.node.op is not None and x.node.op.rules == ASSIGN_RULES


def _forgetting(result: Array, shape: tuple[int, ...]) -> Array:
    """Drop whole arrays from a node of a recorded backward pass, or a loop over n rows would keep n of them."""
    is_recorded = isinstance(result, Tensor) and result.node
    if is_recorded and math.prod(shape) > SMALL and mode.thrifty and not mode.tracer:
        node, empty = result.node, blank(shape, result.dtype)
        for i, _ in node.parents:
            if node.args[i].shape == shape:
                node.args[i] = empty
        if node.out.shape == shape:
            node.out = empty
    return result


@implements(operator.getitem)
def getitem(x: Tensor, index: Any) -> Tensor:
    index = parts_of(index)
    if type(x) is View and x.base.version != x.base_version and x.is_wide() and may_forget(x):
        result, forget = x.base[x.locate(index)], False  # without bringing the whole view up to date
    elif x.is_exposed() and type(x) is not View and may_forget(x):
        # Snapshot the part that is read, not the whole.
        result = gather(wrap(x.peek(), x.node), *index)
        result.overwrite(result.peek().copy(), result.node)
        forget = True
    else:
        result = gather(x, *index)
        forget = was_assigned(x) and may_forget(x)
    if forget and result.node:
        result.node.args[0], result.node.out = blank(x.shape, x.dtype), result.peek()
    if is_basic(index) and (result.shape or ... in index):
        return View(x, result, operator.itemgetter(index), index)
    return result
