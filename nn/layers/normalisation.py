"""Layers that give their input zero mean and unit variance, then a learned scale and shift."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from autograd import Primitive, Tensor, no_grad, several
from nn.layers.activations import Array, sums
from nn.layers.basic import as_input, check_sizes, float_dtype
from nn.layers.module import Module, Parameter, drawn_as_one

Axes = int | tuple[int, ...]


def _mean(x: Array, axes: Axes) -> Array:
    total = sums(x, axes)
    return total / (x.size // max(total.size, 1))


def _standardised(x: Array, axes: Axes, eps: float) -> tuple[Array, Array]:
    centred = x - _mean(x, axes)
    variance = _mean(centred * centred, axes)
    centred /= np.sqrt(variance + eps)
    return centred, variance


def _standardised_slope(g: Array, out: Array, x: Array, axes: Axes, eps: float) -> Array:
    """The mean and the variance depend on `x` too. So what would only shift or stretch the output is taken out of g."""
    (g, to_variance), (y, variance) = g, out
    stretch = to_variance * (variance + eps) * (2 * variance.size / max(x.size, 1)) - _mean(g * y, axes)
    return (y * stretch + g - _mean(g, axes)) / np.sqrt(variance + eps)


_standardise = several(_standardised, _standardised_slope, name="standardise", inline=True, along="axes")
_excess = Primitive(lambda running, seen, factor: running - factor * seen.reshape(-1), name="excess", inline=True)


_RULES = {
    "x": "({g} less its mean and its trend in {x}) * {weight} / std",
    "weight": "{g} times standardised {x}, summed",
    "bias": "{g} summed over all that share it",
}


class _Norm(Module):
    def __init__(self, shape: tuple[int, ...], eps: float, dtype: DTypeLike) -> None:
        for size in shape:
            check_sizes(type(self).__name__, size=size)
        if not eps >= 0:
            raise ValueError(f"{type(self).__name__}: eps must be at least 0, not {eps}.")
        self.eps = float(eps)
        self.weight = Parameter(np.ones(shape, float_dtype(dtype)))
        self.bias = Parameter(np.zeros(shape, dtype))

    def standardised(self, x: Array, axes: Axes) -> tuple[Tensor, Tensor]:
        """`x` with zero mean and unit variance, and the variance that it had. Squares could overflow float16."""
        out, variance = _standardise(x if x.itemsize > 2 else x.astype(np.float32), axes=axes, eps=self.eps)
        return out.astype(x.dtype, copy=False), variance


class LayerNorm(_Norm):
    """Standardises each sample over its last axis, or over its last axes if `dim` is a shape."""

    def __init__(self, dim: int | Sequence[int], eps: float = 1e-5, *, dtype: DTypeLike = np.float64) -> None:
        super().__init__(tuple(dim) if isinstance(dim, Sequence) else (dim,), eps, dtype)

    @drawn_as_one(**_RULES)
    def forward(self, x: Array) -> Tensor:
        x, shape = as_input(x, self.weight), self.weight.shape
        if x.shape[-len(shape) :] != shape:
            raise ValueError(
                f"LayerNorm needs an input whose shape ends in {shape}, not {x.shape}. Move the features to the end."
            )
        axes = tuple(range(-len(shape), 0)) if len(shape) > 1 else -1
        return self.standardised(x, axes)[0] * self.weight + self.bias


def _per_channel(values: Tensor, x: Array) -> Tensor:
    return values if x.ndim == 2 else values.reshape(-1, *[1] * (x.ndim - 2))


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

    @drawn_as_one(**_RULES)
    def forward(self, x: Array) -> Tensor:
        x, (channels,) = as_input(x, self.weight), self.weight.shape
        if x.shape[1:2] != (channels,):
            raise ValueError(
                f"BatchNorm({channels}) needs an input of shape (N, {channels}, ...), not {x.shape}. "
                "Put the channels on axis 1."
            )
        if self.training:
            x = self._by_batch(x)
        else:
            x = (x - _per_channel(self.running_mean, x)) / np.sqrt(_per_channel(self.running_var, x) + self.eps)
        return x * _per_channel(self.weight, x) + _per_channel(self.bias, x)

    def _by_batch(self, x: Array) -> Array:
        count = x.shape[0] * math.prod(x.shape[2:])
        if count < 2:
            raise ValueError(
                f"BatchNorm can't take the variance of a batch of shape {x.shape}. "
                "Train on two rows or more, and call model.eval() before predicting."
            )
        axes = 0, *range(2, x.ndim)
        out, variance = self.standardised(x, axes)
        with no_grad():
            mean = _mean(x if x.itemsize > 2 else x.astype(np.float32), axes)
        self.running_mean.descend(_excess(self.running_mean, mean, factor=1), self.momentum)
        self.running_var.descend(_excess(self.running_var, variance, factor=count / (count - 1)), self.momentum)
        return out
