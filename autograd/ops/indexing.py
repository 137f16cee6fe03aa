"""Reading part of an array, and the ops that its gradient needs: scatter, add_at and assign."""

import math
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from autograd.engine.buffering import with_short_buffers
from autograd.engine.cache import IN_PLACE
from autograd.engine.dispatch import implements
from autograd.engine.ownership import is_sole_owner
from autograd.engine.snapshots import blank
from autograd.engine.storage import Storage
from autograd.engine.sums import FEW_TERMS, Patch, Pile, dtype_for_sum
from autograd.engine.traits import SMALL
from autograd.engine.views import View, view
from autograd.graph import Array
from autograd.tensor import Primitive, Tensor, wrap

Index = tuple[Array, ...]

# Elements. A loop over rows would keep a whole array for each, so these ops let go of far smaller ones than most.
FEW = 256
BASIC = frozenset({int, slice, type(None), type(...)})


def parts_of(index: object) -> Index:
    """An index as a tuple, with each list as an array and each bound of a slice as an integer."""
    return tuple(map(_part, index)) if type(index) is tuple else (_part(index),)


def _part(part: Array) -> Array:
    if type(part) is int:
        return part
    if type(part) is slice:
        if type(part.start) in BASIC and type(part.stop) in BASIC and type(part.step) in BASIC:
            return part
        return slice(*[x if x is None else operator.index(x) for x in (part.start, part.stop, part.step)])
    if issubclass(type(part), np.integer):
        return int(part)
    if isinstance(part, (list, tuple, range)):
        if any(isinstance(item, Tensor) for item in part):
            return np.stack(part)
        return np.array(part) if np.size(part) else np.array(part, np.intp)
    return part


def is_basic(index: Sequence[object]) -> bool:
    return BASIC.issuperset(map(type, index))


def may_repeat(index: Sequence[Array]) -> bool:
    return not is_basic(index) and any(getattr(part, "ndim", 0) and part.dtype != bool for part in index)


def pieces_of(operands: Sequence[Array], lengths: Sequence[int]) -> Iterator[tuple[Array, Index]]:
    """Split `values, *index, values, *index, ...` into pairs."""
    start = 0
    for length in lengths:
        yield operands[start], tuple(operands[start + 1 : start + 1 + length])
        start += 1 + length


def _gather(x: np.ndarray, *index: Array) -> np.ndarray:
    if len(index) == 1 and type(index[0]) is np.ndarray and index[0].dtype.kind == "i" and x.flags.c_contiguous:
        return x.take(index[0], 0) if x.ndim else x[index]
    part = x[index]
    # A small view would pin the whole array, and the next assignment would have to copy it all.
    return part.copy() if part.base is not None and part.size * 8 < x.size else part


def _dtype_for_repeats(total: np.ndarray, index: Index) -> np.dtype | None:
    """A wider dtype, if some element may be added to so often that it would drift."""
    if total.itemsize >= 8 and total.dtype.kind == "f":
        return None
    arrays = [part for part in index if np.ndim(part) and part.dtype != bool]
    count = np.broadcast(*arrays).size
    if len(arrays) == 1 and count > FEW_TERMS:
        count = np.unique(arrays[0], return_counts=True)[1].max()
    return dtype_for_sum(total.dtype, count) if count > 16 else None


def _add_rows(total: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """`np.add.at`, which is quick only on one flat axis."""
    rows, width = rows.astype(np.intp, copy=False).reshape(-1), math.prod(total.shape[1:])
    total, values = total.reshape(len(total), width), values.reshape(len(rows), width)
    if width <= 4:
        for column in range(width):
            np.add.at(total[:, column], rows, values[:, column])
    else:
        np.add.at(total.reshape(-1), (rows[:, None] * width + np.arange(width)).reshape(-1), values.reshape(-1))


def add_in_place(total: np.ndarray, *operands: Array, lengths: Sequence[int]) -> np.ndarray:
    if len(lengths) > 2 and (wide := dtype_for_sum(total.dtype, len(lengths))):
        total[...] = add_in_place(total.astype(wide), *operands, lengths=lengths)
        return total
    for values, index in pieces_of(operands, lengths):
        if BASIC.issuperset(map(type, index)) or not may_repeat(index):
            total[index] += values
        elif wide := _dtype_for_repeats(total, index):
            total[...] = add_in_place(total.astype(wide), values.astype(wide), *index, lengths=[len(index)])
        elif (
            len(index) == 1 < total.ndim
            and total.flags.c_contiguous
            and values.shape == index[0].shape + total.shape[1:]
        ):
            _add_rows(total, index[0], values)
        else:
            np.add.at(total, index, values)
    return total


def _scatter(*operands: Array, lengths: Sequence[int], shape: tuple[int, ...]) -> np.ndarray:
    if operands[0].size <= SMALL or not is_basic(index := operands[1 : 1 + lengths[0]]):
        return add_in_place(np.zeros(shape, operands[0].dtype), *operands, lengths=lengths)
    total = _zeros_around(shape, operands[0].dtype, index)
    total[index] = operands[0]
    return with_short_buffers(add_in_place, total, *operands[1 + lengths[0] :], lengths=lengths[1:])


def _zeros_around(shape: tuple[int, ...], dtype: np.dtype, index: Index) -> np.ndarray:
    """An array that is 0 outside `index`. Most slices leave only a thin border."""
    if not all(type(part) is slice and part.step in (None, 1) for part in index):
        return np.zeros(shape, dtype)
    total = np.empty(shape, dtype)
    for axis, part in enumerate(index):
        start, end, _ = part.indices(shape[axis])
        total[(*index[:axis], slice(start))] = total[(*index[:axis], slice(end, None))] = 0
    return total


def assign_in_place(x: np.ndarray, values: Array, *index: Array) -> np.ndarray:
    x[index] = values
    return x


class AddedAt(Patch):
    """The gradient that is `values` at `index` and zero elsewhere."""

    def __init__(self, values: Array, index: Index, shape: tuple[int, ...]) -> None:
        self.values, self.index, self.within = values, index, shape

    def share(self) -> float:
        return self.values.size / math.prod(self.within) if self.values.size > FEW else 0

    def merge(self, pile: Pile) -> Array:
        patch: Array
        if pile.rest is None and all(map(_is_one_number, pile.patches)):  # as from p[0] and p[1]: worth a short cut
            total = np.zeros(self.within)
            for patch in pile.patches:
                total[patch.index] += patch.values
            return total
        operands: list[Array] = []
        lengths: list[int] = []
        for patch in pile.patches:
            if type(patch) is ZeroedAt:
                pile.add(patch.as_array())
            else:
                operands += patch.values, *patch.index
                lengths.append(len(patch.index))
        if not operands:
            return pile.rest
        if pile.rest is None:
            return scatter(*operands, lengths=tuple(lengths), shape=self.within)
        may_overwrite = is_sole_owner(pile, "rest", getattr) and _are_plain(operands)
        return (add_in_place if may_overwrite else add_at)(pile.rest, *operands, lengths=tuple(lengths))


class ZeroedAt(AddedAt):
    """The gradient that is zero at `index` and `values` elsewhere."""

    def as_array(self) -> Array:
        if not (is_sole_owner(self, "values", getattr) and _are_plain(self.index)):
            return assign(self.values, 0, *self.index)
        values, self.values = self.values, None  # in place, so that a loop that fills n rows costs O(n)
        return assign_in_place(values, 0, *self.index)


def _is_one_number(patch: Array) -> bool:
    return type(patch.values) is np.float64 and type(patch) is AddedAt and is_basic(patch.index)


def _are_plain(operands: Sequence[object]) -> bool:
    return not any(isinstance(x, Tensor) for x in operands)


def _last_writes(*index: Array, shape: tuple[int, ...]) -> np.ndarray:
    """Where an index names an element several times, only the last value written there counts."""
    slots = np.empty(shape, np.intp)
    written = slots[index]
    order = np.arange(written.size).reshape(written.shape)
    slots[index] = order
    return slots[index] == order


def _to_values(g: Array, ndim: int, index: Index) -> Array:
    gradient = gather(g, *index)
    extra = ndim - gradient.ndim  # NumPy lets the values have leading axes of size 1
    return gradient.reshape((1,) * extra + gradient.shape) if extra > 0 else gradient


def _assigned_values(g: Array, out: Array, x: Array, values: Array, *index: Array) -> Array:
    gradient = _to_values(g, values.ndim, index)
    return np.where(last_writes(*index, shape=x.shape), gradient, 0) if may_repeat(index) else gradient


def _gather_each(g: Array, operands: Sequence[Array], lengths: Sequence[int]) -> list[Array]:
    pieces = pieces_of(operands, lengths)
    return [part for values, index in pieces for part in (_to_values(g, np.ndim(values), index), *[None] * len(index))]


gather = Primitive(
    _gather,
    lambda g, out, x, *index: AddedAt(g, index, x.shape),
    name="index",
    like=operator.getitem,
    selects=True,
    small=FEW,
    hint="Index with integers, slices or boolean masks that fit this shape.",
)
scatter = Primitive(
    _scatter,
    lambda g, out, *operands, lengths, shape: _gather_each(g, operands, lengths),
    name="scatter",
    moves=True,
    joint=True,
    small=FEW,
)
add_at = Primitive(
    lambda total, *operands, lengths: add_in_place(np.array(total), *operands, lengths=lengths),
    lambda g, out, total, *operands, lengths: [g, *_gather_each(g, operands, lengths)],
    name="add_at",
    like=np.add.at,
    moves=True,
    joint=True,
    small=FEW,
)
assign = Primitive(
    lambda x, values, *index: assign_in_place(np.array(x), values, *index),
    lambda g, out, x, values, *index: ZeroedAt(g, index, x.shape),
    _assigned_values,
    name="assign",
    like=operator.setitem,
    selects=True,
    small=FEW,
    hint="The values must broadcast to the shape of the indexed part, and the index must be in range.",
)
last_writes = Primitive(_last_writes)
IN_PLACE.update({assign.like: assign_in_place, add_at.like: add_in_place})

# For an array that the user may write to. The graph keeps a copy of the part, which it can't take again.
_gather_now = Primitive(lambda x, *index: x[index].copy(), *gather.rules, name="index", selects=True, pure=False)


@implements(operator.getitem)
def getitem(x: Tensor, index: object) -> Tensor:
    if type(index) is int and type(x._storage) is Storage and x.ndim == 1 and not x._storage.is_lent:
        return gather(x, index)  # one number, as a loop reads them
    parts, storage = parts_of(index), x.storage
    if type(storage) is View and x.size > FEW and storage.base.storage.written != storage.seen and storage.is_wide():
        result = storage.base[storage.locate(parts)]  # without bringing the whole view up to date
    elif storage.is_lent and x.size > FEW:  # without a snapshot of the whole
        result = _gather_now(wrap(storage.read(keep=False), x.node), *parts)
        if result.node:
            result.node.args[0], result.node.cache = blank(x.shape, x.dtype), None
    else:
        result = gather(x, *parts)
    if is_basic(parts) and (result.shape or ... in parts):
        return view(x, result, operator.itemgetter(parts), parts)
    return result
