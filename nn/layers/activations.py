"""Activation functions. They take Tensors, or plain arrays."""

import functools
import math
from collections.abc import Callable
from typing import Any, Never

import numpy as np

from autograd import Primitive, Tensor, habits
from nn.layers.gaussian import density, distribution

Array = Any  # an ndarray or a Tensor
ARRAY_TYPES = Tensor, np.ndarray
Axes = int | tuple[int, ...] | None


def floats(x: Array) -> Array:
    """`x` as a Tensor or an ndarray of floating-point numbers."""
    if not isinstance(x, ARRAY_TYPES):
        x = Tensor(x).numpy()
    if x.dtype.kind == "f":
        return x
    if x.dtype.kind == "c":
        raise TypeError("nn's layers and losses take real numbers. Pass np.abs(z), or the real and imaginary parts.")
    return x.astype(np.float64)


def in_float32(op: Callable[..., Array], x: Array, *args: Array, **options: object) -> Array:
    """`op`, which would overflow on float16: that ends at 65,504, and so holds neither 300² nor a large count."""
    wide = [each.astype(np.float32) if each.dtype == np.float16 else each for each in (x, *args)]
    return op(*wide, **options).astype(np.float16)


@np.errstate(over="ignore")  # 1 / inf is the right answer
def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _positive_part(x: Array) -> Array:
    is_large = type(x) is np.ndarray and x.size > 2048
    return x.clip(0, np.inf) if is_large else np.maximum(x, 0)  # clip is slower to call, and three times quicker to run


def _leaky_slopes(x: Array, slope: float) -> Array:
    return (x > 0).astype(x.dtype) * (1 - slope) + slope


def _activation(
    name: str, forward: Callable[..., Array], *rules: Callable[..., Array] | None, **traits: Any
) -> Primitive:
    return Primitive(forward, *rules, name=name, letter="a", elementwise=True, inline=True, **traits)


def _at_zero(out: Array, x: Array, **options: float) -> Array:
    return x == 0


sigmoid_op = _activation("sigmoid", _logistic, lambda g, out, x: g * out * (1 - out))
relu_op = _activation(
    "relu", _positive_part, lambda g, out, x: g * ~(out <= 0), selects=True, ties=_at_zero
)  # a NaN is not <= 0
_leaky_relu = _activation(
    "leaky_relu",
    lambda x, slope: _leaky_slopes(x, slope) * x,
    lambda g, out, x, slope: _leaky_slopes(x, slope) * g,
    ties=_at_zero,
)
_softplus = _activation(
    "softplus", lambda x: _positive_part(x) + np.log1p(np.exp(-np.abs(x))), lambda g, out, x: g * sigmoid_op(x)
)
# The rule for `x` already includes the path through `cdf`, so that has none.
_gelu = _activation("gelu", lambda x, cdf: x * cdf, lambda g, out, x, cdf: g * (cdf + x * density(x)), None)


def sigmoid(x: Array) -> Tensor:
    return sigmoid_op(floats(x))


def relu(x: Array) -> Tensor:
    return relu_op(floats(x))


def leaky_relu(x: Array, negative_slope: float = 0.01) -> Tensor:
    return _leaky_relu(floats(x), slope=float(negative_slope))


def gelu(x: Array) -> Tensor:
    """x Φ(x), where Φ is the standard normal distribution function: the exact form, not the one with tanh."""
    x = floats(x)
    return _gelu(x, distribution(x))


def softplus(x: Array) -> Tensor:
    """log(1 + exp(x)), without overflow."""
    return _softplus(floats(x))


# NumPy reduces short rows slowly, one call to a row. These two take them all at once.

_ones = functools.lru_cache(maxsize=32)(np.ones)
counting = functools.lru_cache(maxsize=32)(np.arange)


def sums(x: Array, axis: Axes) -> Array:
    if axis != -1 or not x.ndim or not 0 < x.shape[-1] <= 2048:
        # Along any but the innermost axis NumPy adds one by one, and a long sum of narrow floats would drift.
        terms = math.prod(x.shape[i] for i in np.atleast_1d(axis).tolist()) if axis is not None and x.ndim else 0
        drifts = x.itemsize == 2 or (x.itemsize == 4 and terms > 2048)
        return np.add.reduce(x, axis, np.float64 if drifts else None, keepdims=True).astype(x.dtype, copy=False)
    ones = _ones((x.shape[-1], 1), x.dtype)
    return x.dot(ones) if x.ndim <= 2 else x.reshape(-1, len(ones)).dot(ones).reshape(*x.shape[:-1], 1)


def _tops(x: Array, axis: Axes) -> Array:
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


_EMPTY_ROW = "Each row needs a finite entry, and no +inf. Mask with -1e9 rather than -inf."
softmax_op = Primitive(
    _normalised_exp,
    lambda g, out, x, axis: (g - sums(g * out, axis)) * out,
    name="softmax",
    vanishes=True,
    letter="a",
    cure=_EMPTY_ROW,
    inline=True,
    along="axis",
)
log_softmax_op = Primitive(
    _normalised_log,
    lambda g, out, x, axis: g - np.exp(out) * sums(g, axis),
    name="log_softmax",
    letter="logp",
    cure=_EMPTY_ROW,
    inline=True,
    along="axis",
)


@np.errstate(divide="ignore", over="ignore")  # only where the answer is infinite
def _log_of_summed_exp(x: Array, axis: Axes) -> Array:
    top = _tops(x, axis)
    top = np.where(np.isfinite(top), top, 0)
    return top + np.log(sums(np.exp(x - top), axis))


def _logsumexp_slope(g: Array, out: Array, x: Array, axis: Axes) -> Array:
    is_empty = out == -np.inf  # a row of impossible things stays impossible, and its softmax would be NaN
    if np.count_nonzero(is_empty):
        return g * ~is_empty * softmax_op(np.where(is_empty, 0, x), axis=axis)
    return g * softmax_op(x, axis=axis)


_logsumexp = Primitive(
    _log_of_summed_exp,
    _logsumexp_slope,
    name="logsumexp",
    cure=_EMPTY_ROW,
    inline=True,
    along="axis",
)


def softmax(x: Array, axis: int = -1, **unknown: Never) -> Tensor:
    if unknown:
        raise habits.unknown_options("softmax", unknown)
    return softmax_op(floats(x), axis=axis)


def log_softmax(x: Array, axis: int = -1, **unknown: Never) -> Tensor:
    if unknown:
        raise habits.unknown_options("log_softmax", unknown)
    return log_softmax_op(floats(x), axis=axis)


def logsumexp(x: Array, axis: Axes = -1, keepdims: bool = False, **unknown: Never) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    if unknown:
        raise habits.unknown_options("logsumexp", unknown)
    out = _logsumexp(floats(x), axis=axis)
    return out if keepdims else out.squeeze(axis)
