"""The everyday layers, activations as layers, and the networks made of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Never

import numpy as np
from numpy.typing import DTypeLike

from autograd import Primitive, Tensor, draw, habits
from nn.layers.activations import ARRAY_TYPES, Array, floats, gelu, leaky_relu, relu, sigmoid, softmax, softplus
from nn.layers.module import Module, Parameter, drawn_as_one

Seed = Any  # an integer, a np.random.Generator or None


def generator(rng: Seed) -> np.random.Generator:
    """With no seed given, one is drawn from NumPy's global state, so that `np.random.seed(0)` repeats a run."""
    return np.random.default_rng(np.random.randint(2**32, size=4, dtype=np.uint32) if rng is None else rng)


def check_sizes(layer: str, least: int = 1, **sizes: object) -> None:
    for name, size in sizes.items():
        if isinstance(size, bool) or not isinstance(size, (int, np.integer)):
            raise TypeError(f"{layer}: {name} must be a whole number, not {size!r}.")
        if size < least:
            raise ValueError(f"{layer}: {name} must be at least {least}, not {size}.")


def float_dtype(dtype: DTypeLike) -> np.dtype:
    if np.dtype(dtype).kind != "f":
        raise TypeError(f"Weights need a floating-point dtype such as np.float32, not {np.dtype(dtype)}.")
    return np.dtype(dtype)


def initial_weights(
    shape: tuple[int, ...], fan_in: int, fan_out: int, init: str, rng: Seed, dtype: DTypeLike
) -> Parameter:
    """Normal weights whose variance keeps the signal's size: Xavier's for tanh, He's for ReLU."""
    variances = {"xavier": 2 / (fan_in + fan_out), "he": 2 / fan_in}
    if init not in variances:
        raise ValueError(f"init must be 'xavier' or 'he', not {init!r}.")
    normal = generator(rng).standard_normal(shape)
    return Parameter(normal * math.sqrt(variances[init]), dtype=float_dtype(dtype))


def as_input(x: Array, weight: Tensor) -> Array:
    """A layer's input as an array or a Tensor. Integers, such as pixels, take the weights' dtype."""
    if not isinstance(x, ARRAY_TYPES):
        return Tensor(x, dtype=weight.dtype)
    return x if x.dtype.kind in "fc" else x.astype(weight.dtype)


def _affine(x: Array, weight: Array, bias: Array) -> Array:
    out = x.dot(weight)
    out += bias
    return out


dense_op = Primitive(
    _affine,
    lambda g, out, x, weight, bias: g.dot(weight.T),
    lambda g, out, x, weight, bias: x.T.dot(g),
    lambda g, out, x, weight, bias: g,
    name="linear",
    letter="z",
    inline=True,
)


class Linear(Module):
    """`x @ weight + bias`, with `weight` shaped `(fan_in, fan_out)`."""

    def __init__(
        self,
        fan_in: int,
        fan_out: int,
        bias: bool = True,
        *,
        init: str = "xavier",
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        check_sizes("Linear", fan_in=fan_in, fan_out=fan_out)
        self.weight = initial_weights((fan_in, fan_out), fan_in, fan_out, init, rng, dtype)
        self.bias = Parameter(np.zeros(fan_out, dtype)) if bias else None

    @drawn_as_one(
        x="{g} @ {weight}.T", weight="the sum over all rows of outer({x}, {g})", bias="{g} summed over all rows"
    )
    def forward(self, x: Array) -> Tensor:
        x = as_input(x, self.weight)
        try:
            if self.bias is None:
                return x @ self.weight
            if x.ndim == 2:
                return dense_op(x, self.weight, self.bias)
            rows = x.reshape(-1, x.shape[-1])
            return dense_op(rows, self.weight, self.bias).reshape(*x.shape[:-1], self.weight.shape[1])
        except (ValueError, IndexError):
            self._check_shape(x.shape)
            raise

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        fan_in, fan_out = self.weight.shape
        if shape[-1:] != (fan_in,):
            fix = f"Give one sample a row, as with x.reshape(-1, {fan_in}), or change the layer's fan_in."
            if len(shape) == 2:
                fix = f"With one sample a row, fan_in must be {shape[1]}, the width of what comes before."
            message = f"Linear({fan_in}, {fan_out}) needs an input of shape (rows, {fan_in}), not {shape}. {fix}"
            raise ValueError(message) from None


class Embedding(Module):
    """A table of `n` learned vectors, looked up by integers from 0 to n - 1."""

    def __init__(self, n: int, dim: int, *, rng: Seed = None, dtype: DTypeLike = np.float64) -> None:
        check_sizes("Embedding", n=n, dim=dim)
        self.weight = Parameter(generator(rng).standard_normal((n, dim)), dtype=float_dtype(dtype))

    def forward(self, indices: Array) -> Tensor:
        indices, n = indices if isinstance(indices, Tensor) else np.asarray(indices), len(self.weight)
        if indices.dtype.kind not in "iu":
            raise TypeError(f"Embedding looks up integers, not {indices.dtype}. Use indices.astype(int).")
        outside = (indices < 0) | (indices >= n)
        if np.count_nonzero(outside):
            raise IndexError(
                f"Embedding has entries 0 to {n - 1}, but was asked for {indices[outside][0].item()}. "
                "Number the tokens from 0, and give each an entry."
            )
        return self.weight[indices]


# A product that says that it selects, so that what was dropped sends back 0 whatever its slope.
_drop = Primitive(np.multiply, lambda g, out, x, factors: g * factors, None, selects=True)


class Dropout(Module):
    """In training, zeroes each element with probability `p`, and scales the rest up to keep the mean."""

    def __init__(self, p: float = 0.5, *, rng: Seed = None) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"Dropout: p is a probability, from 0 to 1, not {p}.")
        self.p, self.rng = float(p), generator(rng)

    @drawn_as_one(x="{g} where {x} was kept, scaled up, and 0 elsewhere")
    def forward(self, x: Array) -> Tensor:
        x = floats(x)
        if not self.training or not self.p:
            return x
        kept = draw(self.rng, "random", size=x.shape, dtype=np.float32) >= self.p
        return _drop(x, kept.astype(x.dtype) * (1 / (1 - self.p) if self.p < 1 else 0))


class Flatten(Module):
    """Makes one row of each sample."""

    def forward(self, x: Array) -> Tensor:
        x = x if isinstance(x, Tensor) else np.asarray(x)
        if x.ndim < 2:
            raise ValueError(f"Flatten needs a batch of shape (N, ...), not {x.shape}. For one sample, use x[None].")
        return x.reshape(x.shape[0], math.prod(x.shape[1:]))


class Activation(Module):
    """A function as a layer."""

    def __init__(self, *mistaken: object, **unknown: Never) -> None:
        if mistaken:
            raise self._called_like_a_function()
        if unknown:
            raise habits.unknown_options(type(self).__name__, unknown)

    def _called_like_a_function(self) -> TypeError:
        name = type(self).__name__
        return TypeError(f"{name} is a layer: make it first, then call it, as in nn.{name}()(x).")


class Tanh(Activation):
    def forward(self, x: Array) -> Tensor:
        return np.tanh(x)


class Sigmoid(Activation):
    def forward(self, x: Array) -> Tensor:
        return sigmoid(x)


class ReLU(Activation):
    def forward(self, x: Array) -> Tensor:
        return relu(x)


class LeakyReLU(Activation):
    def __init__(self, negative_slope: float = 0.01, **unknown: Never) -> None:
        super().__init__(**unknown)
        if np.ndim(negative_slope):
            raise self._called_like_a_function()
        self.negative_slope = negative_slope

    def forward(self, x: Array) -> Tensor:
        return leaky_relu(x, self.negative_slope)


class GELU(Activation):
    @drawn_as_one(x="{g} times the slope of GELU at {x}")
    def forward(self, x: Array) -> Tensor:
        return gelu(x)


class Softplus(Activation):
    def forward(self, x: Array) -> Tensor:
        return softplus(x)


class Softmax(Activation):
    def __init__(self, axis: Any = -1, **unknown: Never) -> None:
        super().__init__(**unknown)
        if hasattr(axis, "shape") and axis.shape:
            raise self._called_like_a_function()
        self.axis = axis

    def forward(self, x: Array) -> Tensor:
        return softmax(x, self.axis)


class Sequential(Module):
    """Layers, or plain functions, applied in order."""

    def __init__(self, *layers: Callable[..., Array]) -> None:
        for layer in layers:
            if isinstance(layer, type) or not callable(layer):
                raise TypeError(
                    "Sequential takes layers one by one, as in Sequential(Linear(2, 8), Tanh()) or "
                    f"Sequential(*layers): got {layer!r}."
                )
        self.layers = list(layers)

    def forward(self, x: Array) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x

    def named_attributes(self) -> dict[str, object]:
        others = {name: value for name, value in vars(self).items() if name != "layers"}
        return {str(i): layer for i, layer in enumerate(self.layers)} | others

    def __getitem__(self, index: Array) -> Any:
        return Sequential(*self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __iter__(self) -> Iterator[Array]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)


# An activation's name -> its layer, and the initialisation of the weights that feed it.
ACTIVATIONS: dict[str, tuple[type[Module], str]] = {
    "tanh": (Tanh, "xavier"),
    "sigmoid": (Sigmoid, "xavier"),
    "softmax": (Softmax, "xavier"),
    "relu": (ReLU, "he"),
    "leaky_relu": (LeakyReLU, "he"),
    "gelu": (GELU, "he"),
    "softplus": (Softplus, "he"),
}


class MLP(Sequential):
    """Dense layers of the given sizes, with `activation` between them and `output` at the end."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str | None = "tanh",
        output: str | None = None,
        *,
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        if not np.iterable(sizes) or len(sizes) < 2:
            raise ValueError(f"MLP needs a list of sizes from input to output, such as [2, 8, 1], not {sizes!r}.")
        check_sizes("MLP", 1, **{f"sizes[{i}]": size for i, size in enumerate(sizes)})
        for name in (activation, output):
            if name is not None and name not in ACTIVATIONS:
                raise ValueError(
                    f"Unknown activation {name!r}. Choose from {list(ACTIVATIONS)} or None, or use Sequential."
                )
        rng = generator(rng)
        layers: list[Module] = []
        after = [*[activation] * (len(sizes) - 2), output]
        for (fan_in, fan_out), name in zip(itertools.pairwise(sizes), after, strict=True):
            layers.append(Linear(fan_in, fan_out, init=ACTIVATIONS[name or "tanh"][1], rng=rng, dtype=dtype))
            if name:
                layers.append(ACTIVATIONS[name][0]())
        super().__init__(*layers)
