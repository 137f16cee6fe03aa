"""All that makes a Tensor pass for an ndarray: NumPy's protocols, operators, methods and conversions.

Nothing here computes. Each way in leads to the table in `dispatch`, and each way out checks that
no gradient is lost.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd import errors
from autograd.dispatch import FOREIGN, FUNCTIONS, UnsupportedOption, describe, refused_option
from autograd.graph import mode

Method = Callable[..., Any]


def _unary(ufunc: np.ufunc) -> Method:
    return lambda self: FUNCTIONS[ufunc](self)


def _binary(ufunc: np.ufunc) -> Method:
    return lambda self, other: FUNCTIONS[ufunc](self, other)


def _equality(ufunc: np.ufunc) -> Method:
    return lambda self, other: NotImplemented if isinstance(other, str) else FUNCTIONS[ufunc](self, other)


def _arithmetic(ufunc: np.ufunc) -> tuple[Method, Method, Method]:
    """The methods behind `t + x`, `x + t` and `t += x`."""
    return (
        _binary(ufunc),
        lambda self, other: FUNCTIONS[ufunc](other, self),
        lambda self, other: FUNCTIONS["in place"](ufunc, self, other),
    )


def _method(function: Any) -> Method:
    return lambda self, *args, **kwargs: self.__array_function__(function, (), (self, *args), kwargs)


def _in_place_method(function: Any) -> Method:
    return lambda self, *args, **kwargs: self.__setitem__(..., function(self, *args, **kwargs))


def _missing(fix: str) -> property:
    """What other frameworks' tensors have, and how it is written here."""

    def refuse(self: Any) -> None:
        raise AttributeError(f"A Tensor has only an ndarray's methods. Write {fix}.")

    return property(refuse)


class ArrayLike:
    __slots__ = ()
    __pandas_priority__ = 5000  # so that `series * t` comes here

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if kwargs and isinstance(out := kwargs.get("out"), ArrayLike):
            return FUNCTIONS["out"](out, function(*args, **{**kwargs, "out": None}), function.__name__)
        ours = FUNCTIONS.get(function)
        if ours is None:
            return FUNCTIONS["no rule"](function, args, kwargs, describe(function))
        try:
            return ours(*args, **kwargs)
        except UnsupportedOption as error:
            option: str | None = str(error)
        except TypeError:
            if not (option := refused_option(ours, args, kwargs)):
                raise
        if kwargs.get("out", ...) is None:
            return self.__array_function__(function, types, args, {k: v for k, v in kwargs.items() if k != "out"})
        return FUNCTIONS["no rule"](function, args, kwargs, f"{describe(function)} with {option}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            return self.__array_function__(getattr(ufunc, method), (), args, kwargs)
        if ufunc not in FUNCTIONS and ufunc.__name__ in FOREIGN:
            FUNCTIONS[ufunc] = FOREIGN[ufunc.__name__](ufunc)
        if kwargs or ufunc not in FUNCTIONS:
            return FUNCTIONS["ufunc options"](ufunc, args, kwargs)
        return FUNCTIONS[ufunc](*args)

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
    __lt__, __le__, __gt__, __ge__ = map(_binary, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = map(_equality, (np.equal, np.not_equal))
    __hash__ = object.__hash__

    sum, mean, prod, std, var = map(_method, (np.sum, np.mean, np.prod, np.std, np.var))
    max, min, argmax, argmin, argsort = map(_method, (np.max, np.min, np.argmax, np.argmin, np.argsort))
    all, any, nonzero, round = map(_method, (np.all, np.any, np.nonzero, np.round))
    cumsum, cumprod, dot, trace, diagonal = map(_method, (np.cumsum, np.cumprod, np.dot, np.trace, np.diagonal))
    ravel, squeeze, swapaxes, repeat, take = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.repeat, np.take))
    astype, searchsorted, argpartition = map(_method, (np.astype, np.searchsorted, np.argpartition))
    conj = conjugate = _method(np.real)
    sort, partition = map(_in_place_method, (np.sort, np.partition))
    T, mT, real, imag = (property(_method(f)) for f in (np.transpose, np.matrix_transpose, np.real, np.imag))

    exp, log, tanh, sqrt, abs = (_missing(f"np.{name}(t)") for name in ("exp", "log", "tanh", "sqrt", "abs"))
    relu, sigmoid, view, zero_grad = map(_missing, ("nn.relu(t)", "nn.sigmoid(t)", "t.reshape(...)", "t.grad = None"))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self.__array_function__(np.reshape, (), (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: Any) -> Any:
        return FUNCTIONS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:
        return self.__array_function__(np.clip, (), (self, min, max), options)

    def copy(self, order: str = "C") -> Any:
        return FUNCTIONS[np.copy](self, order)

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getitem__(self, index: Any) -> Any:
        return FUNCTIONS[operator.getitem](self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        FUNCTIONS[operator.setitem](self, index, value)

    def __len__(self: Any) -> int:
        if not self.shape:
            raise TypeError("A 0-d Tensor has no length and no rows. Use t.item() for its number.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def _reveal(self: Any, convert: Callable[[Any], Any], how: str) -> Any:
        """Hand the numbers to Python, which a tracer has to know about."""
        return mode.tracer.reveal(self, convert, how) if mode.tracer else convert(self.peek())

    def numpy(self) -> Any:
        """A copy of the numbers, as an ndarray."""
        return self._reveal(np.array, "numpy()")

    def item(self: Any, *index: Any) -> Any:
        """The one number in this Tensor, as a Python number."""
        if index:
            return (self.ravel() if len(index) == 1 and np.ndim(index[0]) == 0 else self)[index].item()
        if self.size != 1:
            raise ValueError(f"item() needs one element, not shape {self.shape}. Use .numpy(), or reduce it first.")
        return self._reveal(lambda value: value.item(), "item()")

    def tolist(self) -> Any:
        return self._reveal(lambda value: value.tolist(), "tolist()")

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.requires_grad:
            raise errors.to_ndarray()
        return self._reveal(lambda value: np.array(value, dtype), "conversion to an ndarray")

    def __float__(self: Any) -> float:
        if self.requires_grad and mode.recording and not self.finished:
            raise errors.leak(
                "float(t), a function from math, % formatting or array[i] = t",
                "Use t.item() for the number alone, NumPy's functions (np.exp) in place of math's, "
                "and np.zeros_like(t) for an array to fill.",
            )
        return self._reveal(lambda value: float(value.item()), "float()")

    def __int__(self) -> int:
        return self._reveal(lambda value: int(value.item()), "int()")

    def __index__(self) -> int:
        return self._reveal(operator.index, "use as a Python integer")

    def __bool__(self) -> bool:
        return self._reveal(bool, "bool()")

    def __round__(self, digits: int | None = None) -> Any:
        return self._reveal(lambda value: round(value.item(), digits), "round()")

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        options: Any = {"separator": ", ", "formatter": {"all": lambda number: format(number, spec)}}
        return self._reveal(lambda value: np.array2string(np.asarray(value), **options), "printing")

    def __repr__(self: Any) -> str:
        prefix = f"{type(self).__name__}("
        options: Any = {"precision": 4, "threshold": 64, "edgeitems": 2, "separator": ", ", "prefix": prefix}
        parts = [self._reveal(lambda value: np.array2string(np.asarray(value), **options), "printing")]
        if self.size > 64 or self.size == 0:
            parts.append(f"shape={self.shape}")
        if self.dtype not in (np.float64, np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if self.name:
            parts.append(f"name={self.name!r}")
        if self.requires_grad:
            parts.append(f"op={self.node.op.name}" if self.node.op else "requires_grad=True")
        return f"{prefix}{', '.join(parts)})"
