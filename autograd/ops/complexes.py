"""The functions that treat a complex number's two parts differently, and so are no part of ordinary calculus.

A rule may send a real argument a complex gradient: the engine takes its real part.
"""

import functools

import numpy as np

from autograd.engine.dispatch import FUNCTIONS, Function, implements
from autograd.engine.views import view
from autograd.graph import Array
from autograd.ops.elementwise import absolute, divisor, is_zero, ufunc
from autograd.ops.ties import by_sign
from autograd.tensor import Primitive


def _joined(real: Array, imag: Array) -> Array:
    """`real + 1j * imag`, where an infinite part must not make NaN of the other."""
    z = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, 1j))
    z.real, z.imag = real, imag
    return z[()]


from_parts = FUNCTIONS["complex"] = Primitive(
    _joined, lambda g, out, real, imag: g, lambda g, out, real, imag: g * 1j, name="complex", elementwise=True
)
conjugate = ufunc(np.conjugate, lambda g, out, z: g.conj())
_real = Primitive(lambda z: z.real.copy(), lambda g, out, z: g, name="real", like=np.real, elementwise=True)
_imag = Primitive(lambda z: z.imag.copy(), lambda g, out, z: g * -1j, name="imag", like=np.imag, elementwise=True)

_modulus = Primitive(
    np.absolute,
    lambda g, out, z: g / divisor(out) * np.conj(z),
    ties=is_zero,
    squared=lambda z: np.square(z.real) + np.square(z.imag),
)
# A step in z turns z / |z| by the part of the step that is across z.
_direction = Primitive(np.sign, lambda g, out, z: np.conj(out) * 1j * (g * out).imag / divisor(np.abs(z)))


def _by_kind(of_real: Function, of_complex: Function) -> Function:
    return lambda x: of_complex(x) if x.dtype.kind == "c" else of_real(x)


FUNCTIONS[np.absolute] = _by_kind(absolute, _modulus)
FUNCTIONS[np.sign] = _by_kind(functools.partial(by_sign, Primitive(np.sign)), _direction)


@implements(np.real)
def real(val: Array) -> Array:
    return view(val, _real(val), np.real, part="real") if val.dtype.kind == "c" else val


@implements(np.imag)
def imag(val: Array) -> Array:
    if val.dtype.kind != "c":
        return np.broadcast_to(val.dtype.type(0), val.shape)
    return view(val, _imag(val), np.imag, part="imag")


@implements(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    radians = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / np.pi) if deg else radians
