"""Our versions of the functions that make arrays, and so never hand over to a Tensor."""

import itertools
from collections import deque
from collections.abc import Callable
from types import FunctionType

import numpy as np

from autograd.engine import errors
from autograd.engine.dispatch import Function
from autograd.engine.snapshots import blank
from autograd.engine.views import is_scalar
from autograd.graph import Array
from autograd.ops.arguments import DType, Sizes, as_array, holds_tensor
from autograd.tensor import Tensor
from autograd.transforms.adapt.buffers import as_buffer

SUBSTITUTES: dict[object, Function] = {}


def callee(f: Function) -> Function:
    from autograd.transforms.adapt import calls  # which needs our table first

    return calls.callee(f)


def method_of(x: object, name: str) -> Array:
    """A method of x's class, adapted, if it is written in Python."""
    method = None if isinstance(x, Tensor) else getattr(type(x), name, None)
    return callee(method) if type(method) is FunctionType else None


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


def fillable(array: Array) -> Array:
    return as_buffer(array) if type(array) is np.ndarray and array.dtype.kind in "fc" else array


def _to_be_filled(make: Function) -> Function:
    def call(*args: Array, **kwargs: Array) -> Array:
        if args and make.__name__.endswith("_like") and holds_tensor(args[0]):
            args = as_array(args[0]), *args[1:]
        array = make(*args, **kwargs)
        return fillable(array)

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


def _of_any_object(convert: Function, makes_a_copy: bool) -> Function:
    def call(*args: Array, **kwargs: Array) -> Array:
        x, *rest = args or [kwargs.pop("object" if makes_a_copy else "a")]
        if not hasattr(x, "iloc") and (method := method_of(x, "__array__")):
            x = method(x)
        result = convert(list(x) if type(x) is deque else x, *rest, **kwargs)
        is_new = type(result) is np.ndarray and result is not x and result.flags.owndata
        return fillable(result) if is_new and (makes_a_copy or type(x) is list) else result

    return call


SUBSTITUTES |= {f: _of_any_object(SUBSTITUTES[f], f is np.array) for f in (np.array, np.asarray, np.asanyarray)}


@on_tensors(np.put)
def put(a: Array, ind: Array, v: Array) -> None:
    places, values = np.ravel(ind), as_array(v).reshape(-1)
    a[np.unravel_index(places % a.size, a.shape)] = values[np.arange(len(places)) % len(values)]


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


def vectorized(self: np.vectorize, *args: Array, **kwargs: Array) -> Array:
    if self.signature or self.excluded or kwargs or not args:
        if not holds_tensor((*args, *kwargs.values())):
            return self(*args, **kwargs)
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


SUBSTITUTES[np.vectorize.__call__] = vectorized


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


SUBSTITUTES[np._core._multiarray_umath._array_converter] = Converter  # type: ignore[attr-defined]
