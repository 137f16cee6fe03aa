"""Functions that pick each element from one of their arguments. What they leave out gets no gradient."""

from collections.abc import Sequence

import numpy as np

from autograd.engine.dispatch import implements
from autograd.graph import Array
from autograd.ops.arguments import as_array, refuse
from autograd.ops.complexes import from_parts
from autograd.ops.elementwise import positive, ufunc
from autograd.tensor import Primitive


def _share(g: Array, wins: Array, ties: Array) -> Array:
    if type(ties) is np.ndarray and not ties.any():
        return g * wins
    return g * (wins + ties * g.dtype.type(0.5))


def _are_equal(out: Array, x: Array, y: Array) -> Array:
    return x == y


# "Does not lose" rather than "wins", so that a NaN that is passed on is not taken for unused.
maximum = ufunc(
    np.maximum,
    lambda g, out, x, y: _share(g, ~(x <= y), x == y),
    lambda g, out, x, y: _share(g, ~(y <= x), x == y),
    selects=True,
    ties=_are_equal,
)
minimum = ufunc(
    np.minimum,
    lambda g, out, x, y: _share(g, ~(x >= y), x == y),
    lambda g, out, x, y: _share(g, ~(y >= x), x == y),
    selects=True,
    ties=_are_equal,
)
fmax = ufunc(
    np.fmax,
    lambda g, out, x, y: _share(g, (x == out) & (y != out), x == y),
    lambda g, out, x, y: _share(g, (y == out) & (x != out), x == y),
    selects=True,
    ties=_are_equal,
)
fmin = ufunc(np.fmin, *fmax.rules, selects=True, ties=_are_equal)

_clip = Primitive(
    np.clip,
    lambda g, out, x, low, high: g * ~((x < low) | (x > high)),
    lambda g, out, x, low, high: g * ((x < low) & (low <= high)),
    lambda g, out, x, low, high: g * ((x > high) | (low > high)),
    ties=lambda out, x, low, high: (x == low) | (x == high) | (low == high),
    elementwise=True,
    selects=True,
)


@implements(np.clip)
def clip(
    a: Array, a_min: Array = None, a_max: Array = None, out: None = None, *, min: Array = None, max: Array = None
) -> Array:
    refuse(out=out)
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise ValueError("Give the bounds as a_min and a_max, or as min and max, but not both ways.")
    a, low, high = as_array(a), a_min if min is None else min, a_max if max is None else max
    if any(x is not None and as_array(x).dtype.kind in "fc" for x in (a, low, high)):
        return _clip(a, -np.inf if low is None else low, np.inf if high is None else high)
    if a.dtype.kind in "iu":  # a Python integer that the dtype can't hold bounds nothing
        low = None if type(low) is int and low < np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high > np.iinfo(a.dtype).max else high
    a = a if low is None else maximum(a, low)  # an infinite bound would make floats of integers
    return positive(a) if high is None else minimum(a, high)


# A product is many times quicker than np.where. Where it makes NaN of an inf, `Masked` puts the 0 back.
where_ = Primitive(
    np.where,
    None,
    lambda g, out, condition, x, y: g * condition,
    lambda g, out, condition, x, y: g * ~condition,
    elementwise=True,
    selects=True,
)


@implements(np.where)
def where(condition: Array, *choices: Array) -> Array:
    condition = as_array(condition)
    if condition.dtype != bool:
        condition = condition != 0
    return where_(condition, *choices) if choices else np.nonzero(condition)


@implements(np.select)
def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs one choice for each condition, and at least one of each.")
    if any(as_array(condition).dtype != bool for condition in condlist):
        raise TypeError("Each condition of select must be boolean. Compare first, as in x != 0.")
    choices = [x if isinstance(x, (int, float)) else as_array(x) for x in (*choicelist, default)]
    result = as_array(choices[-1]).astype(np.result_type(*choices))
    for condition, choice in zip(list(condlist)[::-1], choices[-2::-1], strict=True):
        result = where_(as_array(condition), choice, result)
    return result


_nan_to_num = Primitive(
    lambda x, nan, posinf, neginf: np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf),
    lambda g, out, x, nan, posinf, neginf: np.where(np.isfinite(x), g, 0),
    lambda g, out, x, nan, posinf, neginf: np.where(np.isnan(x), g, 0),
    lambda g, out, x, nan, posinf, neginf: np.where(x == np.inf, g, 0),
    lambda g, out, x, nan, posinf, neginf: np.where(x == -np.inf, g, 0),
    name="nan_to_num",
    elementwise=True,
    selects=True,
)


@implements(np.nan_to_num)
def nan_to_num(x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None) -> Array:
    if x.dtype.kind == "c":
        result = from_parts(*[_nan_to_num(part, nan, posinf, neginf) for part in (x.real, x.imag)])
    else:
        result = _nan_to_num(x, nan, posinf, neginf)
    if copy or not x.shape:
        return result
    x[...] = result
    return x
