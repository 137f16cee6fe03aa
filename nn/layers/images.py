"""Convolution and pooling.

Images are `(N, C, H, W)` to the user, but these layers lay them out in memory as `(C, H, W, N)`.
With the batch last, every shifted window is made of long runs, which NumPy copies and adds quickly.
"""

import functools
import itertools

import numpy as np
from numpy.typing import DTypeLike

from autograd import Primitive, Tensor
from nn.layers.activations import Array, floats, sums
from nn.layers.basic import Seed, as_input, check_sizes, initial_weights
from nn.layers.module import Module, Parameter, drawn_as_one

Pair = tuple[int, int]
Shape = tuple[int, ...]
BATCH_LAST, BATCH_FIRST = (1, 2, 3, 0), (3, 0, 1, 2)


def _every(start: int, count: int, step: int) -> slice:
    return slice(start, start + (count - 1) * step + 1, step)


def _windows(size: int, kernel: int, stride: int, padding: int) -> int:
    return (size + 2 * padding - kernel) // stride + 1


def _strips(x: np.ndarray, width: int, stride: Pair, padding: Pair, dtype: DTypeLike) -> np.ndarray:
    """Each padded row of `x` at each of a kernel's `width` shifts: `(H, C * width, output columns * N)`.

    Consecutive strips form, with no further copy, the matrix of patches for one row of the output.
    """
    (N, C, H, W), (top, left) = x.shape, padding
    rows, columns = x.transpose(2, 1, 3, 0), _windows(W, width, stride[1], left)
    if N > 1 and rows.strides[3] != rows.itemsize:
        rows = np.ascontiguousarray(rows)
    strips = np.empty((H + 2 * top, C, width, columns, N), dtype)
    strips[:top] = strips[top + H :] = 0
    for shift in range(width):
        inside, source = _overlap(shift - left, stride[1], columns, W)
        strip = strips[top : top + H, :, shift]
        strip[:, :, : inside.start] = strip[:, :, inside.stop :] = 0
        strip[:, :, inside] = rows[:, :, source]
    return strips.reshape(H + 2 * top, C * width, columns * N)


@functools.lru_cache(maxsize=256)
def _overlap(offset: int, stride: int, columns: int, W: int) -> tuple[slice, slice]:
    """The output columns j that read a real input column, `offset + j * stride`, and those input columns."""
    first = min(max(-(offset // stride), 0), columns)
    end = max(min((W - 1 - offset) // stride + 1, columns), first)
    return slice(first, end), _every(offset + first * stride, end - first, stride) if end > first else slice(0)


def _patches(strips: np.ndarray, height: int, stride: int) -> np.ndarray:
    """For each row of the output, its matrix of patches. They overlap in memory."""
    shape = _windows(len(strips), height, stride, 0), height * strips.shape[1], strips.shape[2]
    row, column = strips.shape[2] * strips.itemsize, strips.itemsize
    return np.ndarray(shape, strips.dtype, strips, strides=(stride * strips.shape[1] * row, row, column))


def _kernels(weight: np.ndarray) -> np.ndarray:
    return weight.transpose(0, 2, 1, 3).reshape(len(weight), -1)


def _output_rows(g: np.ndarray) -> np.ndarray:
    N, C, H, W = g.shape
    return np.ascontiguousarray(g.transpose(BATCH_LAST)).reshape(C, H, W * N).swapaxes(0, 1)


def _conv_forward(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, stride: Pair, padding: Pair) -> np.ndarray:
    (channels, _, height, width), dtype = weight.shape, np.result_type(x, weight)
    patches, kernels = _patches(_strips(x, width, stride, padding, dtype), height, stride[0]), _kernels(weight)
    shape = channels, len(patches), _windows(x.shape[3], width, stride[1], padding[1]), len(x)
    out = np.empty(shape, dtype).transpose(BATCH_FIRST)
    np.matmul(kernels, patches, out=_output_rows(out))
    out += bias.reshape(-1, 1, 1)
    return out


def _conv_to_input(g: np.ndarray, weight: np.ndarray, shape: Shape, stride: Pair, padding: Pair) -> np.ndarray:
    (N, C, H, W), (height, width), (top, left) = shape, weight.shape[2:], padding
    columns, kernels = g.shape[3], _kernels(weight).T
    strips = np.zeros((H + 2 * top, C * width, columns * N), np.result_type(g, weight))
    for row, patch in zip(_output_rows(g), _patches(strips, height, stride[0]), strict=True):
        patch += kernels @ row
    shifted = strips[top : top + H].reshape(H, C, width, columns, N).swapaxes(0, 1)
    total = np.zeros((C, H, W, N), strips.dtype)
    for shift in range(width):
        inside, source = _overlap(shift - left, stride[1], columns, W)
        total[:, :, source] += shifted[:, :, shift, inside]
    return total.transpose(BATCH_FIRST)


def _conv_to_weight(g: np.ndarray, x: np.ndarray, shape: Shape, stride: Pair, padding: Pair) -> np.ndarray:
    (channels, C, height, width), dtype = shape, np.result_type(g, x)
    patches = _patches(_strips(x, width, stride, padding, dtype), height, stride[0])
    total = (patches @ _output_rows(g).swapaxes(1, 2)).sum(0)
    return np.ascontiguousarray(total.reshape(height, C, width, channels).transpose(3, 1, 0, 2))


def _unbiased(x: Array, weight: Array, **steps: Pair) -> Array:
    return conv_op(x, weight, np.zeros(weight.shape[0], weight.dtype), **steps)


# sum(g * conv(x, weight)) is linear in each of the three, so each op's rules are the other two ops.
conv_op: Primitive = Primitive(
    _conv_forward,
    lambda g, out, x, weight, bias, **steps: _to_input(g, weight, shape=x.shape, **steps),
    lambda g, out, x, weight, bias, **steps: _to_weight(g, x, shape=weight.shape, **steps),
    lambda g, out, x, weight, bias, **steps: sums(sums(g, 2), (0, 2, 3)).reshape(-1),
    name="conv2d",
    letter="z",
    pure=True,
)
_to_input: Primitive = Primitive(
    _conv_to_input,
    lambda x, out, g, weight, shape, **steps: _unbiased(x, weight, **steps),
    lambda x, out, g, weight, shape, **steps: _to_weight(g, x, shape=weight.shape, **steps),
    pure=True,
)
_to_weight: Primitive = Primitive(
    _conv_to_weight,
    lambda weight, out, g, x, shape, **steps: _unbiased(x, weight, **steps),
    lambda weight, out, g, x, shape, **steps: _to_input(g, weight, shape=x.shape, **steps),
    pure=True,
)


def _pair(layer: str, name: str, value: Array, least: int = 1) -> Pair:
    """A size for the height and one for the width."""
    sizes = tuple(value) if isinstance(value, (tuple, list)) and len(value) == 2 else (value, value)
    for size in sizes:
        check_sizes(layer, least, **{name: size})
    return int(sizes[0]), int(sizes[1])


def _check_images(layer: str, shape: tuple[int, ...], channels: int | None, kernel: Shape, padding: Pair) -> None:
    if len(shape) != 4 or channels not in (None, shape[1]):
        raise ValueError(
            f"{layer} needs images of shape (N, {channels or 'C'}, H, W), not {shape}. Add a missing channel axis "
            "with x[:, None], or move channels from the end with x.transpose(0, 3, 1, 2)."
        )
    if any(size + 2 * pad < k for size, pad, k in zip(shape[2:], padding, kernel, strict=True)):
        raise ValueError(
            f"{layer}: a {kernel} kernel does not fit in {shape[2:]} images with padding {padding}. "
            "Use a smaller kernel, more padding or fewer layers that shrink the image."
        )


class Conv2d(Module):
    """Slides kernels over images. `weight` is `(out_channels, in_channels, height, width)`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair = 0,
        bias: bool = True,
        *,
        init: str = "he",
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        check_sizes("Conv2d", in_channels=in_channels, out_channels=out_channels)
        height, width = _pair("Conv2d", "kernel_size", kernel_size)
        shape, area = (out_channels, in_channels, height, width), height * width
        self.weight = initial_weights(shape, in_channels * area, out_channels * area, init, rng, dtype)
        self.bias = Parameter(np.zeros(out_channels, dtype)) if bias else None
        self.stride, self.padding = _pair("Conv2d", "stride", stride), _pair("Conv2d", "padding", padding, least=0)

    @drawn_as_one(
        x="{g} spread back over each window by the kernels",
        weight="{g} times each window of {x}, summed",
        bias="sum({g}, axis=(0, 2, 3))",
    )
    def forward(self, x: Array) -> Tensor:
        x = as_input(x, self.weight)
        _check_images("Conv2d", x.shape, self.weight.shape[1], self.weight.shape[2:], self.padding)
        if self.bias is None:
            return _unbiased(x, self.weight, stride=self.stride, padding=self.padding)
        return conv_op(x, self.weight, self.bias, stride=self.stride, padding=self.padding)


@functools.lru_cache(maxsize=32)
def _places(shape: tuple[int, ...], kernel: Pair, stride: Pair) -> list[tuple]:
    """For each place in a window, the index that picks it from every window of the images."""
    rows, columns = map(_windows, shape[2:], kernel, stride, (0, 0))
    corners = itertools.product(*map(range, kernel))
    return [(..., _every(i, rows, stride[0]), _every(j, columns, stride[1])) for i, j in corners]


def _unfolded(x: np.ndarray, kernel: Pair, stride: Pair) -> np.ndarray:
    """The images' windows, as `(place in the window, N, C, rows, columns)`."""
    parts = [x[place].transpose(BATCH_LAST) for place in _places(x.shape, kernel, stride)]
    return np.array(parts).transpose(0, 4, 1, 2, 3)


def _folded(windows: np.ndarray, shape: Shape, kernel: Pair, stride: Pair) -> np.ndarray:
    total = np.zeros((*shape[1:], shape[0]), windows.dtype).transpose(BATCH_FIRST)
    overlap = kernel[0] > stride[0] or kernel[1] > stride[1]
    for place, part in zip(_places(shape, kernel, stride), windows, strict=True):
        total[place] = total[place] + part if overlap else part
    return total


_unfold: Primitive = Primitive(
    _unfolded, lambda g, out, x, **window: _fold(g, shape=x.shape, **window), name="unfold", pure=True, moves=True
)
_fold: Primitive = Primitive(
    _folded, lambda g, out, windows, shape, **window: _unfold(g, **window), name="fold", pure=True, moves=True
)

# The identity, but for the layout in memory. It puts the gradient in that layout too.
_packed: Primitive = Primitive(
    lambda x: np.ascontiguousarray(x.transpose(BATCH_LAST)).transpose(BATCH_FIRST),
    lambda g, out, x: _packed(g),
    name="copy",
    pure=True,
    moves=True,
)


class _Pool(Module):
    def __init__(self, kernel_size: int | Pair, stride: int | Pair | None = None, padding: int | Pair = 0) -> None:
        name = type(self).__name__
        self.kernel_size = _pair(name, "kernel_size", kernel_size)
        self.stride = _pair(name, "stride", kernel_size if stride is None else stride)
        self.padding = _pair(name, "padding", padding, least=0)
        if any(2 * pad > size for pad, size in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(f"{name}: padding {padding} must be at most half of kernel_size {kernel_size}.")

    def windows(self, x: Array, border: float) -> Array:
        """The windows of `x`, once it is padded with `border`. Axis 0 runs over the places in a window."""
        x = floats(x)
        _check_images(type(self).__name__, x.shape, None, self.kernel_size, self.padding)
        top, left = self.padding
        if top or left:
            x = np.pad(x, ((0, 0), (0, 0), (top, top), (left, left)), constant_values=border)
        return _unfold(x, kernel=self.kernel_size, stride=self.stride)


class MaxPool2d(_Pool):
    """The greatest value in each window. Ties share the gradient, and windows that don't fit are left out."""

    @drawn_as_one(x="{g} sent to the largest of each window")
    def forward(self, x: Array) -> Tensor:
        return _packed(self.windows(x, -np.inf).max(0))


class AvgPool2d(_Pool):
    """The mean of each window. Padding counts as zeros, and windows that don't fit are left out."""

    @drawn_as_one(x="{g} shared equally over each window")
    def forward(self, x: Array) -> Tensor:
        return _packed(self.windows(x, 0).mean(0))
