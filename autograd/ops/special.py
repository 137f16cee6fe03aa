"""Elementwise functions whose textbook derivatives break down somewhere, and SciPy's special functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd.dispatch import FOREIGN, implements
from autograd.graph import Array
from autograd.ops.elementwise import LN2, subtract, ufunc
from autograd.tensor import Primitive

# Equal infinities are a tie, where x - y would be NaN.
_gap = Primitive(lambda x, y: np.where(x == y, 0, x - y), *subtract.rules, name="gap", elementwise=True, inline=True)
_logistic: Primitive = Primitive(
    lambda x: 1 / (1 + np.exp(-x)),
    lambda g, out, x: g * out * _logistic(-x),  # 1 - out would cancel
    name="logistic",
    elementwise=True,
    inline=True,
)

logaddexp = ufunc(
    np.logaddexp,
    lambda g, out, x, y: g * _logistic(_gap(x, y)),
    lambda g, out, x, y: g * _logistic(_gap(y, x)),
)
logaddexp2 = ufunc(
    np.logaddexp2,
    lambda g, out, x, y: g * _logistic(_gap(x, y) * LN2),
    lambda g, out, x, y: g * _logistic(_gap(y, x) * LN2),
)


def _sinc_derivative(x: np.ndarray, order: int) -> np.ndarray:
    """With f = sin(t) / t, Leibniz gives t f⁽ⁿ⁾ + n f⁽ⁿ⁻¹⁾ = sin⁽ⁿ⁾ t. Near 0 that cancels, so use the series."""
    if order == 0:
        return np.sinc(x)
    t = np.asarray(np.pi * x)
    sine, cosine = np.sin(t), np.cos(t)
    f = sine / t
    for n in range(1, order + 1):
        f = ((-1) ** (n // 2) * (cosine if n % 2 else sine) - n * f) / t
    f, near = np.asarray(f), np.abs(t) < 1
    if near.any():
        powers = np.arange(order % 2, 20, 2)
        terms = [(-1) ** ((k + order) // 2) / (math.factorial(k) * (k + order + 1)) for k in powers.tolist()]
        f[near] = t[near][:, None] ** powers @ terms
    return f * np.pi**order


_sinc: Primitive = Primitive(
    _sinc_derivative, lambda g, out, x, order: g * _sinc(x, order=order + 1), name="sinc", elementwise=True
)


@implements(np.sinc)
def sinc(x: Array) -> Array:
    return _sinc(x, order=0)


def _polygamma_value(x: np.ndarray, order: int) -> Any:
    from scipy import special  # already loaded: only its own gammaln leads here

    return special.polygamma(order, x).astype(x.dtype) if order else special.digamma(x)


_polygamma: Primitive = Primitive(
    _polygamma_value, lambda g, out, x, order: g * _polygamma(x, order=order + 1), name="polygamma", elementwise=True
)

FOREIGN["expit"] = lambda expit: Primitive(expit, *_logistic.rules)
FOREIGN["logit"] = lambda logit: Primitive(logit, lambda g, out, x: g / (x * (1 - x)))
FOREIGN["erf"] = lambda erf: Primitive(erf, lambda g, out, x: g * (2 / math.sqrt(math.pi)) * np.exp(-x * x))
FOREIGN["gammaln"] = lambda gammaln: Primitive(gammaln, lambda g, out, x: g * _polygamma(x, order=0))
