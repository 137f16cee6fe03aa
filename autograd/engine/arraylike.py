"""What makes a Tensor pass for an ndarray: NumPy's protocols, operators and methods.

Nothing here computes. Each of them leads to the table in `dispatch`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Never, cast

import numpy as np

from autograd.engine import habits
from autograd.engine.disguise import hidden_from_hasattr, is_python_number
from autograd.engine.dispatch import FUNCTIONS, Function, UnsupportedOption, describe, find, refused_option
from autograd.engine.runs import is_adapted, refusal
from autograd.graph import Array, Options

if TYPE_CHECKING:
    from autograd.tensor import Tensor

    Operator = Callable[["ArrayLike", object], Tensor]
    Comparison = Callable[["ArrayLike", object], Array]  # its result has no gradient, and so is plain NumPy


USUAL: set[type] = {np.ndarray, float, int, np.float64}  # operands that need no second look. Tensor joins them


def _unary(ufunc: np.ufunc) -> Callable[[ArrayLike], Tensor]:
    return lambda self: FUNCTIONS[ufunc](self)


def _comparison(ufunc: np.ufunc) -> Comparison:
    def compare(self: Array, other: object) -> Array:
        if isinstance(other, str):
            return NotImplemented
        result = FUNCTIONS[ufunc](self, other)
        # Python's True + True is 2, where NumPy's is True.
        return bool(result) if not self.shape and is_python_number(other) and is_python_number(self) else result

    return compare


def _arithmetic(ufunc: np.ufunc) -> tuple[Operator, Operator, Operator]:
    """The methods behind `t + x`, `x + t` and `t += x`."""
    return (
        lambda self, other: FUNCTIONS[ufunc](self, other) if type(other) in USUAL else _unusual(ufunc, self, other),
        lambda self, other: FUNCTIONS[ufunc](other, self) if type(other) in USUAL else _unusual(ufunc, other, self),
        lambda self, other: FUNCTIONS["in place"](ufunc, self, other),
    )


def _unusual(ufunc: np.ufunc, *args: Array) -> Tensor:
    if hasattr(args[0], "iloc") or hasattr(args[-1], "iloc"):
        return FUNCTIONS["pandas"](operator.matmul if ufunc is np.matmul else ufunc, *args)
    if type(args[0]) is complex and args[-1].dtype == np.float64:  # Python would take a float64 for one of its own
        args = np.complex128(args[0]), *args[1:]
    return FUNCTIONS[ufunc](*args)


def _method(function: object) -> Callable[..., Tensor]:
    return lambda self, *args, **kwargs: self.__array_function__(function, (), (self, *args), kwargs)


def _plain_method(function: object) -> Function:
    """A method whose result has no gradient."""
    return _method(function)


def _in_place_method(function: object) -> Callable[..., None]:
    return lambda self, *args, **kwargs: self.__setitem__(..., _method(function)(self, *args, **kwargs))


_unless_0d = hidden_from_hasattr(lambda tensor: not tensor.shape)  # that is how some code tells a number from an array


class ArrayLike:
    __slots__ = ()
    __pandas_priority__ = 5000  # so that `series * t` comes here

    def __init_subclass__(cls) -> None:
        USUAL.add(cls)

    def __array_function__(self, function: Function, types: object, args: tuple, kwargs: Options) -> Array:
        if kwargs and isinstance(out := kwargs.get("out"), ArrayLike):
            return FUNCTIONS["out"](out, function(*args, **{**kwargs, "out": None}), function.__name__)
        ours = FUNCTIONS.get(function) or find(function)
        if ours is None:
            return FUNCTIONS["no rule"](function, args, kwargs, describe(function))
        try:
            return ours(*args, **kwargs)
        except UnsupportedOption as error:
            option: str | None = str(error)
        except TypeError:
            if "dim" in kwargs or "keepdim" in kwargs:
                raise habits.unknown_options(function.__name__, kwargs) from None
            if not (option := refused_option(ours, args, kwargs)):
                raise
        if kwargs.get("out", ...) is None:
            return self.__array_function__(function, types, args, {k: v for k, v in kwargs.items() if k != "out"})
        return FUNCTIONS["no rule"](function, args, kwargs, f"{describe(function)} with {option}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **kwargs: object) -> Array:
        if method == "at":
            return FUNCTIONS["at"](ufunc, *args)
        if method != "__call__":
            kwargs |= {"out": cast(tuple, kwargs["out"])[0]} if "out" in kwargs else {}
            return self.__array_function__(getattr(ufunc, method), (), args, kwargs)
        if not (ufunc in FUNCTIONS or find(ufunc)) or kwargs:
            return FUNCTIONS["ufunc options"](ufunc, args, kwargs)
        return FUNCTIONS[ufunc](*args) if type(args[0]) in USUAL and type(args[-1]) in USUAL else _unusual(ufunc, *args)

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __neg__, __pos__, __abs__, __invert__ = map(_unary, (np.negative, np.positive, np.absolute, np.invert))
    __lt__, __le__, __gt__, __ge__ = map(_comparison, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = map(_comparison, (np.equal, np.not_equal))

    sum, mean, prod, std, var = map(_method, (np.sum, np.mean, np.prod, np.std, np.var))
    max, min, astype = map(_method, (np.max, np.min, np.astype))
    cumsum, cumprod, dot, trace, diagonal = map(_method, (np.cumsum, np.cumprod, np.dot, np.trace, np.diagonal))
    ravel, squeeze, swapaxes, repeat, take = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.repeat, np.take))
    argmax, argmin, argsort, argpartition = map(_plain_method, (np.argmax, np.argmin, np.argsort, np.argpartition))
    all, any, nonzero, round, searchsorted = map(_plain_method, (np.all, np.any, np.nonzero, np.round, np.searchsorted))
    sort, partition = map(_in_place_method, (np.sort, np.partition))
    if TYPE_CHECKING:
        T: Tensor
        mT: Tensor
        real: Tensor
        imag: Tensor
    else:
        T, mT = (property(_method(f)) for f in (np.transpose, np.matrix_transpose))
        real, imag = (property(_method(f), lambda self, value, f=f: f(self).fill(value)) for f in (np.real, np.imag))

    zero_grad = habits.Missing("zero_grad", "Write t.grad = None.")

    def __divmod__(self, other: object) -> tuple[Array, Tensor]:
        return FUNCTIONS[np.divmod](self, other)

    def __rdivmod__(self, other: object) -> tuple[Array, Tensor]:
        return FUNCTIONS[np.divmod](other, self)

    def reshape(self, *shape: object, **options: object) -> Tensor:
        return self.__array_function__(np.reshape, (), (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: object) -> Tensor:
        return FUNCTIONS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def clip(self, min: object = None, max: object = None, **options: object) -> Tensor:
        return self.__array_function__(np.clip, (), (self, min, max), options)

    def copy(self, order: str = "C") -> Tensor:
        return FUNCTIONS[np.copy](self, order)

    def conj(self: Array) -> Tensor:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def flatten(self, order: str = "C", *last_axis: Never, **unknown: Never) -> Tensor:
        if last_axis or unknown or isinstance(order, int):
            raise TypeError(f"flatten takes no axes: it joins them all. {habits.advice('t.flatten')}")
        return self.ravel(order).copy()

    flags = property(lambda self: FUNCTIONS["layout"](self).view().flags)
    strides = property(lambda self: FUNCTIONS["layout"](self).strides)
    flat = property(lambda self: FUNCTIONS["flat"](self))

    def fill(self, value: object) -> None:
        self[...] = value

    def __getitem__(self, index: object) -> Tensor:
        return FUNCTIONS[operator.getitem](self, index)

    def __setitem__(self, index: object, value: object) -> None:
        FUNCTIONS[operator.setitem](self, index, value)

    @_unless_0d
    def __len__(self: Array) -> int:
        if not self.shape:
            raise TypeError("A 0-d Tensor is one number: it has no length and no rows.")
        return self.shape[0]

    @_unless_0d
    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: object) -> bool:
        return bool(np.any(self == value))


def _lacking(name: str, fix: str = "Use NumPy's functions and indexing instead.") -> property:
    def refuse(self: Array) -> object:
        if is_adapted() and not self.requires_grad and type(self.data) is np.ndarray:
            return getattr(self.data, name)
        error = AttributeError(f"A Tensor lacks an ndarray's .{name}. {fix}")
        raise refusal(error) if hasattr(self._plain_type(), name) else error

    return property(refuse)


for _name in "base ctypes setflags tobytes put resize choose compress is_integer as_integer_ratio".split():
    setattr(ArrayLike, _name, _lacking(_name))
ArrayLike.view = _lacking("view", habits.advice("t.view"))  # type: ignore[attr-defined]
habits.answer_on(ArrayLike, "t")
