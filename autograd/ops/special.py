"""Elementwise functions whose textbook derivatives break down somewhere."""

import math

import numpy as np

from autograd.engine.dispatch import FUNCTIONS
from autograd.graph import Array
from autograd.ops.arguments import Axis
from autograd.ops.elementwise import LN2, subtract, ufunc
from autograd.tensor import Primitive

# Equal infinities are a tie, where x - y would be NaN.
_gap = Primitive(lambda x, y: np.where(x == y, 0, x - y), *subtract.rules, name="gap", elementwise=True, inline=True)
logistic: Primitive = Primitive(
    lambda x: 1 / (1 + np.exp(-x)),
    lambda g, out, x: g * out * logistic(-x),  # 1 - out would cancel
    name="logistic",
    elementwise=True,
    inline=True,
)

logaddexp = ufunc(
    np.logaddexp,
    lambda g, out, x, y: g * logistic(_gap(x, y)),
    lambda g, out, x, y: g * logistic(_gap(y, x)),
)
logaddexp2 = ufunc(
    np.logaddexp2,
    lambda g, out, x, y: g * logistic(_gap(x, y) * LN2),
    lambda g, out, x, y: g * logistic(_gap(y, x) * LN2),
)


largest_finite = Primitive(
    lambda x, axis: np.nan_to_num(np.max(x.real, axis, keepdims=True), posinf=0, neginf=0),
    name="shift",
    along="axis",
)


@np.errstate(divide="ignore")  # only where the answer is -inf
def log_of_summed_exp(x: Array, axis: Axis, keepdims: bool = False) -> Array:
    top = largest_finite(x, axis=axis)  # any shift gives the same result, so this one needs no gradient
    total = np.sum(np.exp(x - top), axis, keepdims=keepdims)
    return np.log(total) + top.reshape(total.shape)


def _next_sinc_derivative(x: np.ndarray, previous: np.ndarray, order: int) -> np.ndarray:
    """With f = sin(t) / t, Leibniz gives t f⁽ⁿ⁾ + n f⁽ⁿ⁻¹⁾ = sin⁽ⁿ⁾ t. Near 0 that cancels, so use the series."""
    t = np.asarray(np.pi * x)
    wave = (np.cos if order % 2 else np.sin)(t) * ((-1) ** (order // 2) * np.pi ** (order - 1))
    f, near = np.asarray((wave - order * previous) / x), np.flatnonzero(np.abs(t) < 1)
    if near.size:
        t, powers = t.take(near), range(order % 2, 20, 2)
        series, squared = np.zeros_like(t), t * t
        for k in reversed(powers):
            series = series * squared + (-1) ** ((k + order) // 2) / (math.factorial(k) * (k + order + 1))
        f.put(near, series * t ** powers[0] * np.pi**order)
    return f


# The rule for `x` already includes the path through the previous derivative, so that has none.
_sinc_derivative: Primitive = Primitive(
    _next_sinc_derivative,
    lambda g, out, x, previous, order: g * _sinc_derivative(x, out, order=order + 1),
    None,
    name="sinc_derivative",
    elementwise=True,
)
_sinc = Primitive(np.sinc, lambda g, out, x: g * _sinc_derivative(x, out, order=1), elementwise=True)
FUNCTIONS[np.sinc] = lambda x: _sinc(x)  # which may be given by name
