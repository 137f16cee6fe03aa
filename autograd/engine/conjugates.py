"""The two conventions for the gradient of a complex number z = x + iy.

Users get ∂L/∂x + i ∂L/∂y, so that subtracting it descends. A sweep carries its conjugate, since then the rule of
a function such as exp is `g * exp(z)`, just as for real numbers. So whatever starts or ends a sweep calls `conj`.
"""

import numpy as np

from autograd.graph import Array


def conj(x: Array) -> Array:
    """`np.conj`, at no cost for real numbers."""
    if issubclass(type(x), tuple):  # an op's several outputs
        return type(x)(map(conj, x))
    if x.dtype.kind != "c":
        return x
    return np.asarray(np.conj(x)) if type(x) is np.ndarray else np.conj(x)


def adjoint(x: Array) -> Array:
    """The conjugate transpose of a matrix, or of each in a stack."""
    return conj(x).mT


def squared_size(x: Array) -> Array:
    """|x|², which unlike `abs(x) ** 2` has no kink on the way."""
    return np.square(x.real) + np.square(x.imag) if x.dtype.kind == "c" else np.square(x)
