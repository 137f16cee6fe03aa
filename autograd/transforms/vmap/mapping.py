"""What `vmap` means: cut the arguments into rows, call the function on each, and stack the results."""

import numpy as np

from autograd.engine.dispatch import Function
from autograd.engine.trees import (
    Tree,
    children,
    contents,
    is_nest,
    leaves,
    rebuild,
    settings,
    tree_map,
    with_attributes,
)
from autograd.graph import Array, Options
from autograd.ops.arguments import as_array
from autograd.transforms.vmap.rows import all_at_once


def _axes_of_leaves(axes: Tree, tree: Tree, what: str) -> list[int | None]:
    """`axes` is nested as `tree` is, but may stop early: one axis then serves for all that is below."""
    if axes is None or isinstance(axes, (int, np.integer)):
        return [axes] * len(leaves(tree))  # type: ignore[list-item]
    ours = contents(axes) if is_nest(type(axes)) else {}
    theirs: dict = children(tree) if is_nest(type(tree)) else {None: None}
    if not ours.keys() >= theirs.keys() or (len(ours) > len(theirs) and isinstance(axes, dict | list | tuple)):
        raise ValueError(
            f"{what} must be an integer, None, or nested as its values are, with an entry for each. It is {axes!r}."
        )
    return [axis for key in theirs for axis in _axes_of_leaves(ours[key], theirs[key], what)]


def _rows_first(x: Array, axis: int) -> Array:
    x = as_array(x)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap can't map over axis {axis} of shape {x.shape}. To leave an argument whole, give it None in "
            "in_axes, or bind it with functools.partial. To map over a list of numbers, make it an array."
        )
    return np.moveaxis(x, axis, 0) if axis else x


def mapped(f: Function, in_axes: Tree, out_axes: Tree, args: tuple, kwargs: Options) -> Tree:
    given = leaves((args, kwargs))
    axes = _axes_of_leaves(in_axes, args, "in_axes") + [0] * len(leaves(kwargs))
    arrays = {
        i: _rows_first(x, axis)
        for i, (x, axis) in enumerate(zip(given, axes, strict=True))
        if not (axis is None or x is None)
    }
    if len(sizes := {len(x) for x in arrays.values()}) != 1:
        raise ValueError(f"vmap needs one or more mapped axes, all of one size, but their sizes are {sorted(sizes)}.")
    (size,) = sizes

    def on_row(*row: Array) -> Tree:
        chosen = dict(zip(arrays, row, strict=True))
        row_args, row_kwargs = rebuild((args, kwargs), [chosen.get(i, x) for i, x in enumerate(given)])
        return f(*row_args, **row_kwargs)

    columns = [*arrays.values()]
    if not size:  # only a call can tell the results' shapes
        with np.errstate(all="ignore"):
            result = tree_map(
                lambda y: y if y is None else y[:0],
                _looped(on_row, [np.full((1, *x.shape[1:]), x.dtype.kind in "fc", x.dtype) for x in columns]),
            )
    else:
        whole = [f, *(x for i, x in enumerate(given) if i not in arrays), *settings((args, kwargs))]
        result = (size > 1 and all_at_once(on_row, columns, whole)) or (_looped(on_row, columns),)
        result = result[0]
    return rebuild(result, map(_placed, leaves(result), _axes_of_leaves(out_axes, result, "out_axes")))


def _looped(f: Function, columns: list[Array]) -> Tree:
    # Each result is copied at once, since `f` may go on to write to it.
    rows = zip(*columns, strict=True)
    return _stacked([tree_map(lambda y: y if y is None else as_array(y).copy(), f(*row)) for row in rows])


def _stacked(results: list[Tree]) -> Tree:
    """One tree from that of each row. A dataclass's setting stays as it is only if all the rows agree on it."""
    first = results[0]
    outlines = [set(contents(y)) if is_nest(type(y)) else y if y is None else np.shape(y) for y in results]
    if odd := [i for i, outline in enumerate(outlines) if outline != outlines[0]]:
        raise ValueError(
            f"vmap can't stack the results: row 0 gives {outlines[0]}, but row {odd[0]} gives {outlines[odd[0]]}. "
            "Return the same keys and shapes from each. Select with np.where, not with a mask."
        )
    if not is_nest(type(first)):
        return None if first is None else np.stack(results)
    columns = {key: [contents(y)[key] for y in results] for key in contents(first)}
    stacked = {
        key: _stacked(column)
        for key, column in columns.items()
        if any(key in children(y) for y in results) or any(x != column[0] for x in column)
    }
    if isinstance(first, list | tuple):
        return getattr(first, "_make", type(first))(stacked.values())
    return stacked if isinstance(first, dict) else with_attributes(first, stacked)


def _placed(y: Array, axis: int | None) -> Array:
    if y is None or axis == 0:
        return y
    if axis is not None and not -y.ndim <= axis < y.ndim:
        raise ValueError(f"out_axes asks for axis {axis} of a result that has {y.ndim}, counting the mapped one.")
    if axis is not None:
        return np.moveaxis(y, 0, axis)
    if not len(y) or not np.all((y == y[:1]) | (y != y)):
        raise ValueError("out_axes is None for a result that differs from row to row, or has no rows. Give it an axis.")
    return y[0]
