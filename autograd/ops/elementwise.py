"""Functions applied to each element. The engine undoes broadcasting, so a rule is only calculus."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.dispatch import FUNCTIONS, implements
from autograd.graph import Array
from autograd.tensor import Primitive, Rule, Tensor


def ufunc(function: np.ufunc, *rules: Rule, **traits: Any) -> Primitive:
    """Give a NumPy ufunc its rules, one for each argument."""
    op = FUNCTIONS[function] = Primitive(function, *rules, **traits)
    return op


add = ufunc(np.add, lambda g, out, x, y: g, lambda g, out, x, y: g)
subtract = ufunc(np.subtract, lambda g, out, x, y: g, lambda g, out, x, y: -g)
multiply = ufunc(np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
divide = ufunc(np.divide, lambda g, out, x, y: g / y, lambda g, out, x, y: -g * out / y)  # y * y could overflow
negative = ufunc(np.negative, lambda g, out, x: -g)
positive = ufunc(np.positive, lambda g, out, x: g)
absolute = ufunc(np.absolute, lambda g, out, x: g * np.sign(x))
square = ufunc(np.square, lambda g, out, x: g * 2 * x)
sqrt = ufunc(np.sqrt, lambda g, out, x: g / (2 * out))
exp = ufunc(np.exp, lambda g, out, x: g * out, overflows=True)
log = ufunc(np.log, lambda g, out, x: g / x)
sin = ufunc(np.sin, lambda g, out, x: g * np.cos(x))
cos = ufunc(np.cos, lambda g, out, x: -g * np.sin(x))
tanh = ufunc(np.tanh, lambda g, out, x: g * (1 - out * out))


def _power_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    if isinstance(y, int | float):
        return g * y * (x if y == 2 else x ** (y - 1 if y else 0))
    return g * y * x ** np.where((x == 0) & (y == 0), 1, y - 1)  # x ** 0 is flat, even at 0


def _power_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    return g * out * np.log(np.where(x == 0, 1, x))  # 0 ** y is flat


_power = Primitive(np.power, _power_base, _power_exponent)


@implements(np.power)
def power(x: Array, y: Array) -> Array:
    return square(x) if type(y) is int and y == 2 else _power(x, y)


def _share(g: Array, wins: Array, ties: Array) -> Array:
    return g * (wins + ties * g.dtype.type(0.5))


maximum = ufunc(
    np.maximum,
    lambda g, out, x, y: _share(g, x > y, x == y),
    lambda g, out, x, y: _share(g, y > x, x == y),
    selects=True,
)
minimum = ufunc(
    np.minimum,
    lambda g, out, x, y: _share(g, x < y, x == y),
    lambda g, out, x, y: _share(g, y < x, x == y),
    selects=True,
)

_clip = Primitive(
    np.clip,
    lambda g, out, x, low, high: g * ((x >= low) & (x <= high)),
    lambda g, out, x, low, high: g * ((x < low) & (low <= high)),
    lambda g, out, x, low, high: g * ((x > high) | (low > high)),
    elementwise=True,
    selects=True,
)


@implements(np.clip)
def clip(a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None) -> Array:
    low, high = a_min if min is None else min, a_max if max is None else max
    if isinstance(a, Tensor) and a.dtype.kind == "f":  # an infinite bound would make floats of integers
        return _clip(a, -np.inf if low is None else low, np.inf if high is None else high)
    a = a if low is None else maximum(a, low)
    return positive(a) if high is None else minimum(a, high)


_where = Primitive(
    np.where,
    None,
    lambda g, out, condition, x, y: np.where(condition, g, 0),
    lambda g, out, condition, x, y: np.where(condition, 0, g),
    elementwise=True,
    selects=True,
)


@implements(np.where)
def where(condition: Array, *choices: Array) -> Array:
    if isinstance(condition, Tensor) and condition.dtype != bool:
        condition = condition != 0
    return _where(condition, *choices) if choices else np.nonzero(condition)


cast = Primitive(lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g, name="astype", elementwise=True)


@implements(np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    return x if not copy and x.dtype == dtype else cast(x, dtype=np.dtype(dtype))


_copy = Primitive(lambda x, order: x.copy(order), lambda g, out, x, order: g, name="copy", elementwise=True)


@implements(np.copy)
def copy(a: Array, order: str = "K", subok: bool = False) -> Array:
    return _copy(a, order=order)
