"""Ops that order elements. Equal elements share the gradient of the places that they could fill."""

import numpy as np

from autograd.engine.dispatch import implements
from autograd.graph import Array
from autograd.ops.arguments import Axis, as_float, axes_of, integers, refuse
from autograd.ops.rearranging import along
from autograd.ops.reductions import has_several_winners, in_rows, share_among_winners
from autograd.ops.shapes import shaped
from autograd.tensor import Primitive


def _ranking(x: np.ndarray) -> np.ndarray:
    """The flat places of the elements of `x`, row by row and from small to large."""
    return (x.argsort(-1) + np.arange(0, x.size, x.shape[-1]).reshape(*x.shape[:-1], 1)).reshape(-1)


def _reorder(values: np.ndarray, source: np.ndarray, target: np.ndarray, axis: int) -> np.ndarray:
    """Move `values` as the elements of `source` move to make `target`, averaging over ties."""
    if values.size == 0:
        return values.copy()
    values, source, target = (x.swapaxes(axis, -1) for x in (values, source, target))
    ranking = _ranking(source)
    ranked, keys = values.take(ranking), source.take(ranking)
    is_first = np.concatenate([[True], keys[1:] != keys[:-1]])
    is_first[:: source.shape[-1]] = True
    if not is_first.all():
        starts = np.flatnonzero(is_first)
        counts = np.diff(starts, append=keys.size)
        ranked = np.repeat(np.add.reduceat(ranked, starts) / counts, counts)
    result = np.empty(values.shape, values.dtype)
    result.reshape(-1)[_ranking(target)] = ranked
    return result.swapaxes(axis, -1)


_reordered: Primitive = Primitive(
    _reorder,
    lambda g, out, values, source, target, axis: _reordered(g, target, source, axis=axis),
    None,
    None,
    moves=True,
    along="axis",
)


def _repeats(out: Array, x: Array, axis: int, **options: object) -> Array:
    return np.diff(np.sort(x, axis), axis=axis) == 0


_sort = Primitive(
    np.sort, lambda g, out, x, axis, **_: _reordered(g, out, x, axis=axis), moves=True, ties=_repeats, along="axis"
)
_partition = Primitive(np.partition, *_sort.rules, moves=True, ties=_repeats, along="axis")


def _direction(descending: object) -> dict[str, bool]:
    return {"descending": True} if descending else {}  # older versions of NumPy lack the option


@implements(np.sort)
def sort(
    a: Array,
    axis: Axis = -1,
    kind: object = None,
    order: None = None,
    *,
    stable: object = None,
    descending: object = None,
) -> Array:
    refuse(order=order)
    a, axis = along(a, axis)
    return _sort(a, axis=axis, kind=kind, stable=stable, **_direction(descending))


@implements(np.partition)
def partition(
    a: Array, kth: Axis, axis: Axis = -1, kind: object = None, order: None = None, descending: object = None
) -> Array:
    refuse(order=order)
    a, axis = along(a, axis)
    return _partition(a, kth=integers(kth), axis=axis, **_direction(descending))  # there is only one kind


def _kth_smallest(rows: np.ndarray, k: int) -> np.ndarray:
    kth, missing = np.partition(rows, k)[..., k], np.isnan(rows)
    return (np.where(missing.any(-1), np.nan, kth) if missing.any() else kth.copy())[()]


_kth = Primitive(
    _kth_smallest,
    lambda g, out, rows, k: share_among_winners(g, out, rows, -1, False),
    selects=True,
    ties=lambda out, rows, k: has_several_winners(out, rows, -1, False),
    core=(1,),
)


@implements(np.median)
def median(
    a: Array, axis: Axis = None, out: None = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    refuse(out=out)
    axes = axes_of(a, axis)
    rows = in_rows(as_float(a), axes)
    half, is_odd = divmod(rows.shape[-1], 2)
    if is_odd:
        result = _kth(rows, k=half)
    else:
        result = (_kth(rows, k=half - 1) + _kth(rows, k=half)) / 2 if half else np.mean(rows, -1)
    return shaped(result, tuple(1 if i in axes else size for i, size in enumerate(a.shape))) if keepdims else result
