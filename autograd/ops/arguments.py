"""Reading NumPy's arguments, which come in many forms."""

import operator
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from autograd.engine.dispatch import UnsupportedOption
from autograd.engine.trees import leaves
from autograd.graph import Array
from autograd.tensor import Tensor

Axis = Any  # an integer, a tuple of them, or None for all
Sizes = Any  # a shape or a list of axes, or one integer for a tuple of one
Shape = tuple[int, ...]
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
DType = DTypeLike | None


def as_array(x: Array) -> Array:
    """Lists and numbers become arrays. Tensors stay as they are, and a list that holds some becomes one."""
    if isinstance(x, Tensor) or type(x) is np.ndarray:
        return x
    if isinstance(x, (list, tuple)) and any(isinstance(leaf, Tensor) for leaf in leaves(x)):
        return np.stack([as_array(item) for item in x])
    return np.asarray(x)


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
