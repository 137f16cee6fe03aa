"""What a traced function is handed in place of arrays, Python numbers and a Tensor's own storage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from autograd.engine.bundles import Bundle
from autograd.engine.cache import Cache, Values
from autograd.engine.storage import Storage
from autograd.graph import Array, Node
from autograd.program.program import Var
from autograd.tensor import Primitive, Tensor, wrap

if TYPE_CHECKING:
    from autograd.program.tracer import Tracer

# On Python numbers, these give a Python number.
_ARITHMETIC = np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power, np.square
_COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal
_OPERATORS = {*_ARITHMETIC, *_COMPARISONS, np.negative, np.positive, np.absolute}
_UNREAD = object()


class Unrepeatable(BaseException):
    """A program could not be trusted to do what this call does, so it runs eagerly. No `except` should stop this."""


class TracedArray(Tensor):
    """Where eager code would have an ndarray or a NumPy scalar."""

    __slots__ = ()
    _stands_in = True


class TracedNumber(Tensor):
    """Where eager code would have a Python number, as from `.item()`."""

    __slots__ = ()
    _stands_in = True

    def _plain_type(self) -> type:
        return type(self.dtype.type(0).item())


_NUMBERS = frozenset({TracedNumber, bool, int, float, complex})


def result_kind(op: Primitive, args: Sequence[object]) -> type[Tensor]:
    """What eager code would get from this call."""
    for x in args if op.rules else ():
        if isinstance(x, Tensor) and not x._stands_in:
            return Tensor
    return TracedNumber if _NUMBERS.issuperset(map(type, args)) and op.like in _OPERATORS else TracedArray


def match_numbers(op: Primitive, args: Sequence[Array]) -> Sequence[Array]:
    """A Python number takes the dtype of the array that it meets."""
    if not op.elementwise or TracedNumber not in map(type, args):
        return args
    dtypes = [x.dtype for x in args if hasattr(x, "dtype") and type(x) is not TracedNumber]
    if not dtypes and op.like in _ARITHMETIC:
        _check_like_python(op, args)
    return [
        x.astype(np.result_type(*dtypes, x.dtype.type(0).item())) if dtypes and type(x) is TracedNumber else x
        for x in args
    ]


def _check_like_python(op: Primitive, args: Sequence[Array]) -> None:
    """Where Python would raise, or go past 64 bits, a guard sends the call back to it."""
    are_whole = not any(type(x) in (float, complex) or (type(x) is TracedNumber and x.dtype.kind in "fc") for x in args)
    if op.like in (np.divide, np.floor_divide, np.remainder, np.power) or are_whole:
        with np.errstate(all="ignore"):
            size = abs(
                op(
                    *[
                        x.astype(np.promote_types(x.dtype, float)).detach() if type(x) is TracedNumber else x
                        for x in args
                    ]
                )
            )
        if not size < (2**62 if are_whole else np.inf):
            raise Unrepeatable("its arithmetic on Python numbers overflows or fails")


class Shadow(Storage):
    """A Tensor's storage during a trace. Whatever would leave it as an ndarray leaves as a TracedArray."""

    __slots__ = ("gradient", "original", "tracer")

    def __init__(self, tracer: Tracer, value: Array, original: Tensor | None = None) -> None:
        """`original` is the Tensor from before the trace that this is the twin of, if it is one."""
        super().__init__(value)
        self.tracer, self.original = tracer, original
        self.gradient: Array = None if original is None else _UNREAD

    @property
    def grad(self) -> Array:
        if self.gradient is _UNREAD and self.original is not None:  # only now does the program depend on the old one
            old = self.tracer.outer.storage_of(self.original).grad
            var = None if old is None else Var(np.array(old, order="C"), "gradient")
            self.tracer.program.old_grads.append((self.original, var))
            self.grad = var and self.tracer.bind(var.value, var)
        return self.gradient

    @grad.setter
    def grad(self, gradient: Array) -> None:
        self.gradient = (
            gradient if gradient is None or isinstance(gradient, Tensor) else wrap(gradient, kind=TracedArray)
        )

    def has_new_grad(self) -> bool:
        return self.gradient is not _UNREAD

    def is_private(self) -> bool:
        return False  # the program keeps its constants

    def lend(self) -> Tensor:
        if isinstance(self.value, np.generic):  # .data is an array even then
            self.value = self.tracer.bind(np.asarray(self.value), self.tracer.var(self.value))
        handle = wrap(self.value, kind=TracedArray)
        handle._storage = self
        return handle

    def write(self, value: Array, made_by: Node | None = None) -> None:
        if made_by and self.original is not None:
            self.tracer.refuse(
                f"changes whether {self.original.name or 'a Tensor that outlives it'} needs a gradient",
                "Freeze parameters outside, and update running values under no_grad().",
            )
        super().write(value, made_by)

    def reveal(self, convert: Callable[[Array], object], how: str) -> Array:
        return self.tracer.reveal(self.value, convert, how)


class TracedValues(Cache):
    """The cache of a node made during a trace. It gives the rules TracedArrays, so that their ops are noted too."""

    __slots__ = ("operands", "out")

    def __init__(self, out: Array, operands: Sequence[Array]) -> None:
        super().__init__((), False, None)
        self.out, self.operands = out, operands

    def recall(self, node: Node, keep: bool) -> Values:
        return self.result(node), self.stored(node)

    def stored(self, node: Node) -> Sequence[Array]:
        return [self._lifted(x) for x in self.operands]

    def result(self, node: Node) -> Array:
        return Bundle(map(self._lifted, self.out)) if isinstance(self.out, tuple) else self._lifted(self.out)

    def _lifted(self, value: Array) -> Array:
        return wrap(value, kind=TracedArray) if isinstance(value, (np.ndarray, np.generic)) else value
