"""Layers that give their input zero mean and unit variance, then a learned scale and shift."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from autograd import Primitive, Tensor, no_grad
from nn.activations import Array
from nn.layers import as_input, check_sizes, float_dtype
from nn.module import Module, Parameter

Axes = tuple[int, ...]


def _mean(x: Array, axes: Axes) -> Array:
    return x.mean(axes, keepdims=True)


def _variance(x: Array, mean: Array, axes: Axes) -> Array:
    return _mean(np.square(x - mean), axes)


_spread = Primitive(
    _variance,
    lambda g, out, x, mean, axes: (x - mean) * (g * (2 * out.size / max(x.size, 1))),
    None,  # the variance is least about the mean, so its slope there is 0
    name="variance",
    inline=True,
)


def _standardised(x: Array, mean: Array, variance: Array, axes: Axes, eps: float) -> Array:
    out = x - mean
    out *= (variance + eps) ** -0.5
    return out


def _standardised_slope(g: Array, out: Array, x: Array, mean: Array, variance: Array, axes: Axes, eps: float) -> Array:
    slope = g - out * _mean(g * out, axes)
    slope -= _mean(g, axes)
    return slope * (variance + eps) ** -0.5


# The rule for `x` already includes the paths through its mean and its variance, so those have none.
_standardise = Primitive(_standardised, _standardised_slope, None, None, name="standardise", inline=True)


def _standardise_with_moments(x: Array, axes: Axes, eps: float) -> tuple[Array, Array, Array]:
    mean = _mean(x, axes)
    variance = _spread(x, mean, axes=axes)
    return _standardise(x, mean, variance, axes=axes, eps=eps), mean, variance


class _Norm(Module):
    def __init__(self, shape: tuple[int, ...], eps: float, dtype: DTypeLike) -> None:
        for size in shape:
            check_sizes(type(self).__name__, size=size)
        if not eps >= 0:
            raise ValueError(f"{type(self).__name__}: eps must be at least 0, not {eps}.")
        self.eps = float(eps)
        self.weight = Parameter(np.ones(shape, float_dtype(dtype)))
        self.bias = Parameter(np.zeros(shape, dtype))


class LayerNorm(_Norm):
    """Standardises each sample over its last axis, or over its last axes if `dim` is a shape."""

    def __init__(self, dim: int | Sequence[int], eps: float = 1e-5, *, dtype: DTypeLike = np.float64) -> None:
        super().__init__(tuple(dim) if isinstance(dim, Sequence) else (dim,), eps, dtype)

    def forward(self, x: Array) -> Tensor:
        x, shape = as_input(x, self.weight), self.weight.shape
        if x.shape[-len(shape) :] != shape:
            raise ValueError(
                f"LayerNorm needs an input whose shape ends in {shape}, not {x.shape}. Move the features to the end."
            )
        return _standardise_with_moments(x, tuple(range(-len(shape), 0)), self.eps)[0] * self.weight + self.bias


class BatchNorm(_Norm):
    """Standardises each channel of `(N, C, ...)`: by the batch in training, by running averages in eval mode."""

    def __init__(
        self, channels: int, eps: float = 1e-5, momentum: float = 0.1, *, dtype: DTypeLike = np.float64
    ) -> None:
        super().__init__((channels,), eps, dtype)
        if not 0 <= momentum <= 1:
            raise ValueError(f"BatchNorm: momentum must lie between 0 and 1, not {momentum}.")
        self.momentum = float(momentum)
        self.running_mean, self.running_var = Tensor(np.zeros(channels, dtype)), Tensor(np.ones(channels, dtype))

    def forward(self, x: Array) -> Tensor:
        x, (channels,) = as_input(x, self.weight), self.weight.shape
        if x.shape[1:2] != (channels,):
            raise ValueError(
                f"BatchNorm({channels}) needs an input of shape (N, {channels}, ...), not {x.shape}. "
                "Put the channels on axis 1."
            )
        column = (channels, *[1] * (x.ndim - 2))
        if self.training:
            x = self._by_batch(x)
        else:
            x = (x - self.running_mean.reshape(column)) / np.sqrt(self.running_var + self.eps).reshape(column)
        return x * self.weight.reshape(column) + self.bias.reshape(column)

    def _by_batch(self, x: Array) -> Array:
        count = x.shape[0] * math.prod(x.shape[2:])
        if count < 2:
            raise ValueError(
                f"BatchNorm can't take the variance of a batch of shape {x.shape}. "
                "Train on two rows or more, and call model.eval() before predicting."
            )
        out, mean, variance = _standardise_with_moments(x, (0, *range(2, x.ndim)), self.eps)
        with no_grad():
            for running, seen in ((self.running_mean, mean), (self.running_var, variance * (count / (count - 1)))):
                running += self.momentum * (seen.reshape(-1) - running)
        return out
