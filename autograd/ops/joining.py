"""Joining arrays, and splitting them."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd.engine.dispatch import FUNCTIONS, implements
from autograd.graph import Array
from autograd.ops.arguments import Casting, DType, Sizes, as_array, as_dtype, integers, refuse
from autograd.ops.shapes import shaped
from autograd.tensor import Primitive


def places_in_concatenation(arrays: Sequence[Array], axis: int) -> list[tuple[slice, ...]]:
    """Each array's index in the result."""
    ends = itertools.accumulate((array.shape[axis] for array in arrays), initial=0)
    before = (slice(None),) * (axis % len(arrays[0].shape))
    return [(*before, slice(start, end)) for start, end in itertools.pairwise(ends)]


def _split_gradient(g: Array, out: Array, *arrays: Array, axis: int) -> list[Array]:
    return [g[index] for index in places_in_concatenation(arrays, axis)]


_concatenate = Primitive(
    lambda *arrays, axis: np.concatenate(arrays, axis),
    _split_gradient,
    name="concatenate",
    like=np.concatenate,
    moves=True,
    joint=True,
    hint="The shapes may differ only along the axis that is joined. Join scalars with np.stack.",
    along="axis",
)
_stack = Primitive(
    lambda *arrays, axis: np.stack(arrays, axis) if axis or np.ndim(arrays[0]) else np.array(arrays),  # the quicker
    lambda g, out, *arrays, axis: [*(np.moveaxis(g, axis, 0) if axis else g)],
    name="stack",
    like=np.stack,
    moves=True,
    joint=True,
    hint="Stacked arrays need one shape. To join along an existing axis, use np.concatenate.",
    along="axis",
)


def _parts(arrays: Sequence[Array], dtype: DType, casting: Casting) -> list[Array]:
    parts = [*map(as_array, arrays)]
    if dtype is None and casting == "same_kind":
        return parts
    dtype = np.concatenate([np.empty(0, part.dtype) for part in parts], dtype=dtype, casting=casting).dtype
    return [as_dtype(part, dtype) for part in parts]


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[Array],
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: DType = None,
    casting: Casting = "same_kind",
) -> Array:
    refuse(out=out)
    parts = _parts(arrays, dtype, casting)
    if axis is None:
        parts, axis = [shaped(part, (part.size,)) for part in parts], 0
    return _concatenate(*parts, axis=axis)


@implements(np.stack)
def stack(
    arrays: Sequence[Array], axis: int = 0, out: None = None, *, dtype: DType = None, casting: Casting = "same_kind"
) -> Array:
    refuse(out=out)
    return _stack(*_parts(arrays, dtype, casting), axis=axis)


@implements(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


@implements(np.hstack)
def hstack(tup: Sequence[Array], *, dtype: DType = None, casting: Casting = "same_kind") -> Array:
    parts = [np.atleast_1d(as_array(part)) for part in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Sequence[Array], *, dtype: DType = None, casting: Casting = "same_kind") -> Array:
    return concatenate([np.atleast_2d(as_array(part)) for part in tup], 0, dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Sequence[Array]) -> Array:
    return concatenate([np.atleast_3d(as_array(part)) for part in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Array]) -> Array:
    return concatenate([shaped(part, (part.size, 1)) if part.ndim < 2 else part for part in map(as_array, tup)], 1)


@implements(np.array_split)
def array_split(ary: Array, indices_or_sections: Sizes, axis: int = 0) -> list[Array]:
    ary = as_array(ary)
    axis = normalize_axis_index(axis, ary.ndim)
    if np.iterable(indices_or_sections):
        ends = [0, *integers(indices_or_sections), ary.shape[axis]]
    elif (sections := int(indices_or_sections)) > 0:
        size, longer = divmod(ary.shape[axis], sections)
        ends = [i * size + min(i, longer) for i in range(sections + 1)]
    else:
        raise ValueError(f"The number of sections must be positive, not {sections}.")
    return [ary[(*[slice(None)] * axis, slice(start, end))] for start, end in itertools.pairwise(ends)]


@implements(np.split)
def split(ary: Array, indices_or_sections: Sizes, axis: int = 0) -> list[Array]:
    pieces = array_split(ary, indices_or_sections, axis)
    if not np.iterable(indices_or_sections) and (size := np.shape(ary)[axis]) % indices_or_sections:
        raise ValueError(f"{size} has no equal division into {indices_or_sections} sections. Use np.array_split.")
    return pieces


@implements(np.hsplit)
def hsplit(ary: Array, indices_or_sections: Sizes) -> list[Array]:
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@implements(np.vsplit)
def vsplit(ary: Array, indices_or_sections: Sizes) -> list[Array]:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit needs two or more axes. Use np.split for a vector.")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Array, indices_or_sections: Sizes) -> list[Array]:
    return split(ary, indices_or_sections, 2)


if hasattr(np, "unstack"):  # since NumPy 2.1
    FUNCTIONS[np.unstack] = lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0))
