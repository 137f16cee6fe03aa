"""Our versions of `float`, `math` and `cmath`. Where Python would have a number, they give a Tensor that acts so."""

import cmath
import functools
import importlib
import math
from collections.abc import Iterable

import numpy as np

from autograd.engine.disguise import is_disguised
from autograd.engine.dispatch import Function
from autograd.engine.observers import is_ordinary
from autograd.engine.views import is_scalar
from autograd.graph import Array, recording
from autograd.ops.arguments import as_array, holds_tensor
from autograd.ops.complexes import from_parts
from autograd.tensor import Primitive, Tensor
from autograd.transforms.adapt.substitutes import SUBSTITUTES, method_of, on_tensors


def as_python(x: Array) -> Array:
    """Mark a new result as one that stands for a Python number."""
    if isinstance(x, Tensor) and x.node:
        x.node.notes["is python"] = True
    return x


def is_finite(x: Array) -> bool:
    is_eager = is_ordinary() and isinstance(x, Tensor)
    return cmath.isfinite(x._storage.value) if is_eager else bool(np.isfinite(x))  # under jit, that leaves a guard


def number(x: Array, kind: type = float) -> Array:
    """`float(x)`, which stays a Tensor if a gradient has to flow."""
    if not isinstance(x, Tensor):
        return method(x) if (method := method_of(x, "__float__")) else kind(x)
    if x.size != 1 or (x.dtype.kind == "c" and kind is float):
        return kind(np.zeros(x.shape, x.dtype))  # for NumPy's own error
    if x.shape or x.dtype != kind or not is_scalar(x):
        x = (x.reshape(()) if x.shape else x).astype(kind)
    return x if x.requires_grad and recording.get() else x.item()


SUBSTITUTES[float] = lambda x=0.0: as_python(+y if (y := number(x)) is x and isinstance(x, Tensor) else y)
SUBSTITUTES[type] = lambda x, *rest, **options: (
    x._plain_type() if isinstance(x, Tensor) and is_disguised(x) else type(x, *rest, **options)
)
on_tensors(complex)(lambda real=0, imag=0: number(real, complex) + number(imag, complex) * 1j)


def to_python(x: Tensor, *index: Array) -> Array:
    """`item` and `tolist`."""
    x = (x.ravel() if len(index) == 1 and np.ndim(index[0]) == 0 else x)[index] if index else x
    return (
        as_python(+number(x, complex if x.dtype.kind == "c" else float))
        if x.requires_grad and x.size == 1
        else x.item()
    )


def to_list(x: Tensor) -> Array:
    return [*map(to_list, x)] if x.shape else to_python(x)


SUBSTITUTES |= {Tensor.item: to_python, Tensor.tolist: to_list}


def _like_math(theirs: Function, ours: Function, kind: type = float) -> None:
    check = Primitive(theirs)

    @on_tensors(theirs)
    def call(*args: Array) -> Array:
        numbers = [x if type(x) is int else number(x, kind) for x in args]
        result = ours(*numbers)
        if not is_finite(result):
            check(*numbers)  # where NumPy gives NaN or inf, math may raise
        return as_python(result)


def _special(name: str) -> Function:
    return lambda x: getattr(importlib.import_module("scipy.special"), name)(x)


def _erf_like(theirs: Function, sign: int) -> Primitive:
    """For Black and Scholes's sake, these need no SciPy."""
    each = np.vectorize(theirs, [float])
    slope = sign * 2 / math.sqrt(math.pi)
    return Primitive(
        lambda x: each(x)[()],
        lambda g, out, x: g * slope * np.exp(-x * x),
        name=theirs.__name__,
        elementwise=True,
        pure=True,
    )


def _log(x: Array, base: Array = None) -> Array:
    return np.log(x) if base is None else np.log(x) / np.log(base)


_BOTH = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp log10 sqrt".split()
_REAL = "atan2 exp2 expm1 log2 log1p cbrt fabs pow copysign fmod degrees radians ldexp nextafter".split()
_OURS: dict[str, Array] = {name: getattr(np, name) for name in _BOTH + _REAL} | {
    "log": _log,
    "hypot": lambda *xs: functools.reduce(np.hypot, xs) if len(xs) > 1 else np.abs(*xs),
    "remainder": lambda x, y: x - y * np.rint(x / y),
    "erf": _erf_like(math.erf, 1),
    "erfc": _erf_like(math.erfc, -1),
    "gamma": _special("gamma"),
    "lgamma": _special("gammaln"),
}
for _name, _ours in _OURS.items():
    _like_math(getattr(math, _name), _ours)
for _name in *_BOTH, "log":
    _like_math(getattr(cmath, _name), _OURS[_name], complex)
for _flat in math.isnan, math.isinf, math.isfinite, math.isclose, math.floor, math.ceil, math.trunc, math.ulp:
    on_tensors(_flat)(Primitive(lambda *xs, _f=_flat, **options: _f(*map(float, xs), **options), name=_flat.__name__))


def _fsum(terms: Iterable[Array]) -> Array:
    terms = terms if isinstance(terms, Tensor) else [*terms]
    return number(np.sum(as_array(terms))) if holds_tensor(terms) else math.fsum(terms)


SUBSTITUTES[math.fsum] = _fsum
on_tensors(math.dist)(lambda p, q: number(np.linalg.norm(as_array(p) - as_array(q))))
on_tensors(math.modf)(lambda x: (np.fmod(number(x), 1), np.trunc(number(x))))
on_tensors(cmath.phase)(np.angle)
on_tensors(cmath.polar)(lambda z: (np.abs(z), np.angle(z)))
on_tensors(cmath.rect)(lambda r, phi: from_parts(r * np.cos(phi), r * np.sin(phi)))
