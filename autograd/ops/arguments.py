"""Reading NumPy's arguments, which come in many forms."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograd.dispatch import UnsupportedOption
from autograd.graph import Array
from autograd.tensor import Tensor
from autograd.trees import leaves

Axis = Any  # an integer, a tuple of them, or None for all
Shape = tuple[int, ...]


def as_array(x: Any) -> Array:
    """Lists and numbers become arrays. Tensors stay as they are, and a list that holds some becomes one."""
    if isinstance(x, Tensor) or type(x) is np.ndarray:
        return x
    if isinstance(x, (list, tuple)) and any(isinstance(leaf, Tensor) for leaf in leaves(x)):
        return np.stack([as_array(item) for item in x])
    return np.asarray(x)


def as_float(x: Any) -> Array:
    x = as_array(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def as_dtype(x: Array, dtype: Any) -> Array:
    """Apply a `dtype=` option."""
    return x if dtype is None or x.dtype == dtype else x.astype(dtype)


def integers(sizes: Any) -> Shape:
    """A shape or a list of axes, which NumPy also accepts as one integer."""
    if type(sizes) is int:
        return (sizes,)
    return tuple(map(operator.index, sizes if type(sizes) is tuple or np.iterable(sizes) else (sizes,)))


def axes_of(x: Array, axis: Axis) -> Shape:
    """The axes of `x` that `axis` names, counted from the front."""
    if type(axis) is int:
        return (normalize_axis_index(axis, x.ndim),)
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def refuse(**options: Any) -> None:
    """These options have no gradient, so each must have been left at None."""
    for name, value in options.items():
        if value is not None:
            raise UnsupportedOption(f"{name}=")
