"""Activation functions. They take Tensors, or plain arrays."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from autograd import Primitive, Tensor
from nn.gaussian import density, distribution

Array = Any


def floats(x: Any) -> Array:
    """`x` as a Tensor or an ndarray of floating-point numbers."""
    if not isinstance(x, (Tensor, np.ndarray)):
        x = Tensor(x).numpy()
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


@np.errstate(over="ignore")  # 1 / inf is the right answer
def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _positive_part(x: Array) -> Array:
    is_large = type(x) is np.ndarray and x.size > 2048
    return x.clip(0, np.inf) if is_large else np.maximum(x, 0)  # clip is slower to call, and three times quicker to run


def _leaky_slopes(x: Array, slope: float) -> Array:
    return (x > 0).astype(x.dtype) * (1 - slope) + slope


_sigmoid = Primitive(_logistic, lambda g, out, x: g * out * (1 - out), name="sigmoid", elementwise=True, inline=True)
_relu = Primitive(_positive_part, lambda g, out, x: g * (x > 0), name="relu", elementwise=True, inline=True)
_leaky_relu = Primitive(
    lambda x, slope: _leaky_slopes(x, slope) * x,
    lambda g, out, x, slope: _leaky_slopes(x, slope) * g,
    name="leaky_relu",
    elementwise=True,
    inline=True,
)
_softplus = Primitive(
    lambda x: _positive_part(x) + np.log1p(np.exp(-np.abs(x))),
    lambda g, out, x: g * _sigmoid(x),
    name="softplus",
    elementwise=True,
    inline=True,
)
# The rule for `x` already includes the path through `cdf`, so that has none.
_gelu = Primitive(
    lambda x, cdf: x * cdf,
    lambda g, out, x, cdf: g * (cdf + x * density(x)),
    None,
    name="gelu",
    elementwise=True,
    inline=True,
)


def sigmoid(x: Array) -> Array:
    return _sigmoid(floats(x))


def relu(x: Array) -> Array:
    return _relu(floats(x))


def leaky_relu(x: Array, negative_slope: float = 0.01) -> Array:
    return _leaky_relu(floats(x), slope=float(negative_slope))


def gelu(x: Array) -> Array:
    """x Φ(x), where Φ is the standard normal distribution function: the exact form, not the one with tanh."""
    x = floats(x)
    return _gelu(x, distribution(x))


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), without overflow."""
    return _softplus(floats(x))


# NumPy reduces short rows slowly, one call to a row. These two take them all at once.

_ones = functools.lru_cache(maxsize=32)(np.ones)
counting = functools.lru_cache(maxsize=32)(np.arange)


def sums(x: Array, axis: Any) -> Array:
    if axis != -1 or not x.ndim or not 0 < x.shape[-1] <= 4096:
        return np.add.reduce(x, axis, keepdims=True)
    ones = _ones((x.shape[-1], 1), x.dtype)
    return x.dot(ones) if x.ndim <= 2 else x.reshape(-1, len(ones)).dot(ones).reshape(*x.shape[:-1], 1)


def _tops(x: Array, axis: int) -> Array:
    if axis != -1 or type(x) is not np.ndarray or not x.ndim or not 0 < x.size <= 1 << 22:
        return np.maximum.reduce(x, axis, keepdims=True)
    return np.maximum.reduceat(x.ravel(), counting(0, x.size, x.shape[-1])).reshape(*x.shape[:-1], 1)


def _normalised_exp(x: Array, axis: int) -> Array:
    is_tame = x.size > 2048 and x.itemsize >= 4 and (x.min() > -40) & (x.max() < 40)
    exps = np.exp(x if is_tame else x - _tops(x, axis))  # the shift only guards against over- and underflow
    exps /= sums(exps, axis)
    return exps


def _normalised_log(x: Array, axis: int) -> Array:
    shifted = x - _tops(x, axis)
    shifted -= np.log(sums(np.exp(shifted), axis))
    return shifted


_softmax = Primitive(
    _normalised_exp,
    lambda g, out, x, axis: (g - sums(g * out, axis)) * out,
    name="softmax",
    inline=True,
)
_log_softmax = Primitive(
    _normalised_log,
    lambda g, out, x, axis: g - np.exp(out) * sums(g, axis),
    name="log_softmax",
    inline=True,
)


@np.errstate(divide="ignore", over="ignore")  # only where the answer is infinite
def _log_of_summed_exp(x: Array, axis: Any) -> Array:
    top = _tops(x, axis)
    top = np.where(np.isfinite(top), top, 0)
    return top + np.log(sums(np.exp(x - top), axis))


_logsumexp = Primitive(
    _log_of_summed_exp, lambda g, out, x, axis: g * _softmax(x, axis=axis), name="logsumexp", inline=True
)


def softmax(x: Array, axis: int = -1) -> Array:
    return _softmax(floats(x), axis=axis)


def log_softmax(x: Array, axis: int = -1) -> Array:
    return _log_softmax(floats(x), axis=axis)


def logsumexp(x: Array, axis: int | tuple[int, ...] | None = -1, keepdims: bool = False) -> Array:
    """log(sum(exp(x))), without overflow."""
    out = _logsumexp(floats(x), axis=axis)
    return out if keepdims else out.squeeze(axis)
