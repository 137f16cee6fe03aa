"""The ways out of a Tensor: to Python numbers, ndarrays and text. Each checks that no gradient is lost."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from autograd import tensor as core
from autograd.engine import errors, frames
from autograd.engine.disguise import hidden_from_hasattr, is_disguised
from autograd.engine.runs import cut, is_adapted, nested_run, refusal, run
from autograd.graph import Array, recording

if TYPE_CHECKING:
    from autograd.tensor import Tensor


_unless_disguised = hidden_from_hasattr(is_disguised)  # or code that takes any library's arrays would cut the graph


class Conversions:
    __slots__ = ()

    @_unless_disguised
    def detach(self: Array) -> Tensor:
        """The same numbers, as a constant."""
        return core.wrap(self.storage.read())

    @_unless_disguised
    def numpy(self: Any) -> np.ndarray:
        """A copy of the numbers, as an ndarray."""
        return cut(self).storage.reveal(np.array, "numpy()")

    def item(self: Array, *index: int | tuple[int, ...]) -> float:
        """The one number in this Tensor, as a Python number."""
        if index:
            return (self.ravel() if len(index) == 1 and np.ndim(index[0]) == 0 else self)[index].item()
        if self.size != 1:
            raise ValueError(f"item() needs one element, not shape {self.shape}. Use .numpy(), or reduce it first.")
        return cut(self).storage.reveal(lambda value: value.item(), "item()")

    def tolist(self: Array) -> list:
        return cut(self).storage.reveal(lambda value: value.tolist(), "tolist()")

    def __array__(self: Array, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if self.requires_grad and frames.name_of_caller() == ("pandas", "dot"):
            return _one_by_one(self)
        if self.requires_grad:
            raise errors.to_ndarray()
        if not copy and is_adapted() and type(self.data) is np.ndarray:
            return np.asarray(self.data, dtype)  # it stands for an ndarray, which would be shared
        if copy is False:
            raise refusal(
                ValueError("An ndarray made from a Tensor is always a copy. To share its memory, use t.data.")
            )
        return self.storage.reveal(lambda value: np.array(value, dtype), "conversion to an ndarray")

    def __float__(self) -> float:
        return self._as_number(float)

    def __complex__(self) -> complex:
        return self._as_number(complex)

    def _as_number(self: Array, kind: type) -> Array:
        if self.requires_grad and recording.get() and not self.node.notes.get("finished"):
            raise errors.to_number()
        return cut(self).storage.reveal(lambda value: kind(value.item()), "float()")

    def __int__(self: Array) -> int:
        return self.storage.reveal(lambda value: int(value.item()), "int()")

    __trunc__ = __int__

    def __index__(self: Array) -> int:
        return self.storage.reveal(operator.index, "use as a Python integer")

    def __bool__(self: Array) -> bool:
        if self.node and self.size == 1 and nested_run():
            return bool(np.any(self))  # which tells a second derivative of a 0
        return self.storage.reveal(bool, "bool()")

    def __hash__(self: Array) -> int:
        if self.shape or not is_disguised(self):
            return object.__hash__(self)
        if self.requires_grad:  # a number would be found by its value, and so bring back what was stored for another
            raise errors.leak(
                "Looking a number up in a dict, a set or a cache", "Compare it with ==, or drop the cache."
            )
        return hash(self.storage.reveal(lambda value: value.item(), "a look-up"))

    def __round__(self: Array, digits: int | None = None) -> float:
        return (cut(self) if digits else self).storage.reveal(lambda value: round(value.item(), digits), "round()")

    def __format__(self: Array, spec: str) -> str:
        shown = cut(self)
        return _printed(shown, formatter={"all": lambda number: format(number, spec)}) if spec else repr(shown)

    def __repr__(self) -> str:
        tensor, prefix = cast("Tensor", self), f"{type(self).__name__}("
        parts = [_printed(tensor, precision=4, threshold=64, edgeitems=2, prefix=prefix)]
        if tensor.size > 64 or tensor.size == 0:
            parts.append(f"shape={tensor.shape}")
        if tensor.dtype not in (np.float64, np.complex128, np.int64, np.bool_):
            parts.append(f"dtype={tensor.dtype}")
        if tensor.name:
            parts.append(f"name={tensor.name!r}")
        if tensor.requires_grad and tensor.node:
            parts.append("requires_grad=True" if tensor.is_leaf else f"op={tensor.node.op.name}")
        return f"{prefix}{', '.join(parts)})"


def _one_by_one(tensor: Tensor) -> np.ndarray:
    """`frame @ t` never hands over to `t`. But pandas can do it, slowly, with a Tensor for each element."""
    if now := run.get():
        now.hint = (
            "`frame @ w` gave pandas a Tensor for each row, and few functions take those. Write frame.to_numpy() @ w."
        )
    elements = np.empty(tensor.shape, object)
    for index in np.ndindex(tensor.shape):
        elements[index] = tensor[index]
    return elements


def _printed(tensor: Tensor, **options: Any) -> str:
    return tensor.storage.reveal(
        lambda value: np.array2string(np.asarray(value), separator=", ", **options), "printing"
    )
