"""Our versions of the functions that never hand over to a Tensor: those that make arrays, `float`, and `math`."""

import cmath
import functools
import importlib
import itertools
import math
from collections.abc import Callable, Iterable

import numpy as np

from autograd.engine import disguise, errors
from autograd.engine.dispatch import Function
from autograd.engine.snapshots import blank
from autograd.engine.views import is_scalar
from autograd.graph import Array, recording
from autograd.ops.arguments import DType, Sizes, as_array, holds_tensor
from autograd.ops.complexes import from_parts
from autograd.tensor import ORDINARY, Primitive, Tensor, interpreter, wrap

SUBSTITUTES: dict[object, Function] = {}


def on_tensors(*functions: Function) -> Callable[[Function], Function]:
    """The decorated function takes over those calls of `functions` that have a Tensor in them."""

    def register(ours: Function) -> Function:
        SUBSTITUTES.update({f: _either(f, ours) for f in functions})
        return ours

    return register


def _either(theirs: Function, ours: Function) -> Function:
    def call(*args: object, **kwargs: object) -> Array:
        has_tensor = any(map(holds_tensor, args)) or (kwargs and any(map(holds_tensor, kwargs.values())))
        return (ours if has_tensor else theirs)(*args, **kwargs)

    return call


# Arrays to be filled.


class Buffer(Tensor):
    """What `np.zeros` and its like give, so that a Tensor may be written into it, under any of its names."""

    __slots__ = ()


def as_buffer(array: np.ndarray) -> Array:
    if not (run := disguise.run.get()):  # a function that has outlived the call that made it
        return array
    while run:
        run.has_buffers, run = True, run.outer
    return wrap(array, kind=Buffer)


def is_idle(tensor: Tensor) -> bool:
    """Whether it is still no more than an array, so that a loop over its elements need not be slow."""
    return interpreter.get() is ORDINARY and not (tensor.node if type(tensor) is Buffer else tensor.requires_grad)


def _to_be_filled(make: Function) -> Function:
    def call(*args: Array, **kwargs: Array) -> Array:
        if args and make.__name__.endswith("_like") and holds_tensor(args[0]):
            args = as_array(args[0]), *args[1:]
        array = make(*args, **kwargs)
        return as_buffer(array) if type(array) is np.ndarray and array.dtype.kind in "fc" else array

    return call


def _filled(start: Function) -> Function:
    def full(shape: Sizes, fill_value: Array, dtype: DType = None, *args: Array, **kwargs: Array) -> Array:
        fill_value = as_array(fill_value)
        array = start(
            shape, fill_value.dtype if dtype is None and start is SUBSTITUTES[np.zeros] else dtype, *args, **kwargs
        )
        array[...] = fill_value
        return array

    return full


SUBSTITUTES |= {
    make: _to_be_filled(make) for make in (np.zeros, np.ones, np.eye, np.identity, np.zeros_like, np.ones_like)
}
SUBSTITUTES |= {np.empty: SUBSTITUTES[np.zeros], np.empty_like: SUBSTITUTES[np.zeros_like]}
SUBSTITUTES |= {np.full: _filled(SUBSTITUTES[np.zeros]), np.full_like: _filled(SUBSTITUTES[np.zeros_like])}


# Conversions.


@on_tensors(np.array)
def array(
    object: Array, dtype: DType = None, *, copy: Array = True, order: Array = "K", ndmin: int = 0, **_: object
) -> Tensor:
    x = as_array(object)
    x = x.to_numpy() if hasattr(type(x), "to_numpy") else x
    if dtype is not None:
        x = x.astype(dtype, copy=False)
    is_laid_out = order not in ("C", "F") or x.flags[order]
    if (x is object and getattr(copy, "value", copy) in (True, 1)) or not is_laid_out:
        x = x.copy(order or "K")
    if not x.shape and is_scalar(x):
        x = x.reshape(1)[0, ...]  # a 0-d array, which can be written to
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape) if ndmin > x.ndim else x


@on_tensors(np.asarray, np.asanyarray)
def asarray(a: Array, dtype: DType = None, order: Array = None, *, copy: Array = None, **_: object) -> Tensor:
    return array(a, dtype, copy=copy, order=order)


on_tensors(np.ascontiguousarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1))
on_tensors(np.asfortranarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1))
on_tensors(np.broadcast)(lambda *xs: np.broadcast(*[blank(np.shape(as_array(x)), np.dtype(bool)) for x in xs]))
for _kind in np.float64, np.float32, np.float16, np.complex128, np.complex64:
    on_tensors(_kind)(lambda x, kind=_kind: as_array(x).astype(kind))
SUBSTITUTES[np.fromiter] = lambda items, dtype, count=-1: SUBSTITUTES[np.array](
    list(itertools.islice(items, None if count < 0 else count)), dtype
)
SUBSTITUTES[type] = lambda *args: (
    args[0]._plain_type() if len(args) == 1 and isinstance(args[0], Tensor) else type(*args)
)


def number(x: Array, kind: type = float) -> Array:
    """`float(x)`, which stays a Tensor if a gradient has to flow."""
    if not isinstance(x, Tensor):
        return kind(x)
    if x.size != 1 or (x.dtype.kind == "c" and kind is float):
        return kind(np.zeros(x.shape, x.dtype))  # for NumPy's own error
    if x.shape or x.dtype != kind or not is_scalar(x):
        x = (x.reshape(()) if x.shape else x).astype(kind)
    return x if x.requires_grad and recording.get() else x.item()


on_tensors(float)(number)
on_tensors(complex)(lambda real=0, imag=0: number(real, complex) + number(imag, complex) * 1j)


def to_python(x: Tensor, *index: Array) -> Array:
    """`item` and `tolist`."""
    x = (x.ravel() if len(index) == 1 and np.ndim(index[0]) == 0 else x)[index] if index else x
    return number(x, complex if x.dtype.kind == "c" else float) if x.requires_grad and x.size == 1 else x.item()


def to_list(x: Tensor) -> Array:
    return [*map(to_list, x)] if x.shape else to_python(x)


SUBSTITUTES |= {Tensor.item: to_python, Tensor.tolist: to_list}


@on_tensors(np.vectorize.__call__)
def vectorized(self: np.vectorize, *args: Array, **kwargs: Array) -> Array:
    from autograd.transforms.adapt.calls import callee

    if self.signature or self.excluded or kwargs:
        raise errors.unsupported("np.vectorize with signature=, excluded= or keywords")
    grids = np.broadcast_arrays(*map(as_array, args))
    if not grids[0].size:
        return self(*[np.empty(grid.shape, grid.dtype) for grid in grids])
    results = [callee(self.pyfunc)(*each) for each in zip(*[grid.reshape(-1) for grid in grids], strict=True)]
    outputs = zip(*results, strict=True) if type(results[0]) is tuple else [results]
    arrays = [
        as_array(list(x)).astype(as_array(x[0]).dtype if not self.otypes else self.otypes[i]).reshape(grids[0].shape)
        for i, x in enumerate(outputs)
    ]
    return tuple(arrays) if type(results[0]) is tuple else arrays[0]


@on_tensors(np._core._multiarray_umath._array_converter)  # type: ignore[attr-defined]
class Converter(list):
    """How np.insert, np.delete, np.apply_along_axis and others take their arguments."""

    def __init__(self, *args: Array) -> None:
        super().__init__(map(as_array, args))

    def as_arrays(self, **options: object) -> tuple:
        return tuple(self)

    def result_type(self, ensure_inexact: bool = False) -> np.dtype:
        return np.result_type(*self, *[1.0] * ensure_inexact)

    def wrap(self, x: Array, **options: object) -> Array:
        return x


# math and cmath.


def _like_math(theirs: Function, ours: Function, kind: type = float) -> None:
    check = Primitive(theirs)

    @on_tensors(theirs)
    def call(*args: Array) -> Array:
        numbers = [x if type(x) is int else number(x, kind) for x in args]
        result = ours(*numbers)
        is_eager = interpreter.get() is ORDINARY and isinstance(result, Tensor)
        if not (cmath.isfinite(result._storage.value) if is_eager else np.isfinite(result)):
            check(*numbers)  # where NumPy gives NaN or inf, math may raise
        return result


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
