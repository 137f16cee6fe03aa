"""`np.fft`: four transforms along one axis, and the rest composed of them.

A Fourier matrix is symmetric, so the rule of a transform is the same transform.
"""

from collections.abc import Callable

import numpy as np
from numpy import fft
from numpy.lib.array_utils import normalize_axis_index

from autograd.engine.conjugates import conj
from autograd.engine.dispatch import FUNCTIONS, Function, implements
from autograd.graph import Array
from autograd.ops.arguments import Axis, Sizes, axes_of, integers, refuse
from autograd.ops.indexing import scatter
from autograd.ops.shapes import part
from autograd.tensor import Primitive

Norm = str | None
OPPOSITE: dict[Norm, Array] = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _resized(g: Array, x: Array, axis: int) -> Array:
    """Undo the cropping or the padding that `n=` asked for."""
    if g.shape[axis] < x.shape[axis]:
        return scatter(g, *[slice(None)] * axis, slice(g.shape[axis]), lengths=(axis + 1,), shape=x.shape)
    return g if g.shape == x.shape else part(g, axis, slice(x.shape[axis]))


def _copies(like: Array, n: int, axis: int) -> np.ndarray:
    """Half a spectrum stands for the whole: each frequency also for its negative, unless that is itself."""
    counts = np.where(2 * np.arange(n // 2 + 1) % n, 2, 1).astype(np.finfo(like.dtype).dtype)
    return counts.reshape(-1, *[1] * (like.ndim - 1 - axis))


_fft = Primitive(fft.fft, lambda g, out, x, n, axis, norm: _resized(fft.fft(g, n, axis, norm), x, axis), along="axis")
_ifft = Primitive(
    fft.ifft, lambda g, out, x, n, axis, norm: _resized(fft.ifft(g, n, axis, norm), x, axis), along="axis"
)
_rfft = Primitive(
    fft.rfft,
    lambda g, out, x, n, axis, norm: _resized(
        fft.irfft(np.conj(g) / _copies(g, n, axis), n, axis, OPPOSITE[norm]), x, axis
    ),
    along="axis",
)
_irfft = Primitive(
    fft.irfft,
    lambda g, out, x, n, axis, norm: _resized(
        np.conj(fft.rfft(g, n, axis, OPPOSITE[norm])) * _copies(g, n, axis), x, axis
    ),
    along="axis",
)


def _along_one_axis(op: Primitive) -> Function:
    def transform(a: Array, n: int | None = None, axis: int = -1, norm: Norm = None, out: None = None) -> Array:
        refuse(out=out)
        axis = normalize_axis_index(axis, a.ndim)
        if n is None:
            n = 2 * (a.shape[axis] - 1) if op is _irfft else a.shape[axis]
        return op(a, n=n, axis=axis, norm=norm)

    return transform


def _along_several(last: Function, others: Function, default_axes: Axis) -> Callable[..., Array]:
    """`last` is applied to the last of the axes. A real result can only come at the end, and a real input first."""

    def transform(a: Array, s: Sizes = None, axes: Axis = default_axes, norm: Norm = None, out: None = None) -> Array:
        refuse(out=out)
        s = s if s is None or np.iterable(s) else (s,)
        axes = range(-a.ndim if s is None else -len(s), 0) if axes is None else integers(axes)
        if s is not None and len(s) != len(axes):
            raise ValueError(f"s={s} needs one size for each of the axes {tuple(axes)}.")
        sizes = (
            [None] * len(axes) if s is None else [a.shape[i] if n == -1 else n for n, i in zip(s, axes, strict=True)]
        )
        steps = list(zip([*[others] * (len(axes) - 1), last], sizes, axes, strict=False))
        for function, n, axis in steps if last is fft.irfft else reversed(steps):
            a = function(a, n, axis, norm)
        return a

    return transform


@implements(fft.hfft)
def hfft(a: Array, n: int | None = None, axis: int = -1, norm: Norm = None, out: None = None) -> Array:
    return fft.irfft(conj(a), n, axis, OPPOSITE.get(norm, norm), out)


@implements(fft.ihfft)
def ihfft(a: Array, n: int | None = None, axis: int = -1, norm: Norm = None, out: None = None) -> Array:
    return conj(fft.rfft(a, n, axis, OPPOSITE.get(norm, norm), out))


def _shift(sign: int) -> Function:
    def shift(x: Array, axes: Axis = None) -> Array:
        axes = axes_of(x, axes)
        return np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)

    return shift


FUNCTIONS.update({op.like: _along_one_axis(op) for op in (_fft, _ifft, _rfft, _irfft)})
for _name, _others in {"fft": fft.fft, "ifft": fft.ifft, "rfft": fft.fft, "irfft": fft.ifft}.items():
    FUNCTIONS[getattr(fft, f"{_name}2")] = _along_several(getattr(fft, _name), _others, (-2, -1))
    FUNCTIONS[getattr(fft, f"{_name}n")] = _along_several(getattr(fft, _name), _others, None)
FUNCTIONS[fft.fftshift], FUNCTIONS[fft.ifftshift] = _shift(1), _shift(-1)
