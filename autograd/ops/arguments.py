"""Reading NumPy's arguments, which come in many forms."""

import operator
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from autograd.engine import errors
from autograd.engine.dispatch import FUNCTIONS, UnsupportedOption
from autograd.engine.inputs import IMMUTABLE
from autograd.graph import Array
from autograd.tensor import Tensor

Axis = Any  # an integer, a tuple of them, or None for all
Sizes = Any  # a shape or a list of axes, or one integer for a tuple of one
Shape = tuple[int, ...]
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
DType = DTypeLike | None


def holds_tensor(x: object) -> bool:
    """Whether it is one, or is lists and tuples with one inside."""
    if type(x) in IMMUTABLE:
        return False
    return isinstance(x, Tensor) or (isinstance(x, (list, tuple)) and any(map(holds_tensor, x)))


def as_array(x: Array) -> Array:
    """Lists and numbers become arrays. Tensors stay as they are, and a list that holds some becomes one."""
    if isinstance(x, Tensor) or type(x) is np.ndarray:
        return x
    if isinstance(x, np.ndarray) and np.ma.is_masked(x):
        raise errors.masked_array()
    if not holds_tensor(x):
        return np.asarray(x)
    shape, items = [len(x)], x
    while {list, tuple}.issuperset(map(type, items)) and len(set(map(len, items))) == 1:  # one op for a whole matrix
        shape, items = [*shape, len(items[0])], [item for row in items for item in row]
    stacked = np.stack([*map(as_array, items)])
    return stacked if len(shape) == 1 else FUNCTIONS["shaped"](stacked, (*shape, *stacked.shape[1:]))


def as_float(x: Array) -> Array:
    x = as_array(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def as_dtype(x: Array, dtype: DType) -> Array:
    """Apply a `dtype=` option."""
    return x if dtype is None or x.dtype == dtype else x.astype(dtype)


def integers(sizes: Sizes) -> Shape:
    """A shape or a list of axes, which NumPy also accepts as one integer."""
    if type(sizes) is int:
        return (sizes,)
    return tuple(map(operator.index, sizes if type(sizes) is tuple or np.iterable(sizes) else (sizes,)))


def axes_of(x: Array, axis: Axis) -> Shape:
    """The axes of `x` that `axis` names, counted from the front."""
    if type(axis) is int:
        return (normalize_axis_index(axis, x.ndim),)
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def refuse(**options: object) -> None:
    """These options have no gradient, so each must have been left at None."""
    for name, value in options.items():
        if value is not None:
            raise UnsupportedOption(f"{name}=")
