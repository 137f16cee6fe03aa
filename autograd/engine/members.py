"""A Tensor's everyday members that are no part of the algorithm: its name, freezing, updates and copies."""

from __future__ import annotations

import contextlib
import functools
from operator import attrgetter
from typing import TYPE_CHECKING, cast
from weakref import finalize

import numpy as np

from autograd import tensor as core
from autograd.engine import errors, frames, lifetimes
from autograd.engine.arraylike import ArrayLike
from autograd.engine.conversions import Conversions
from autograd.engine.disguise import is_disguised, is_python_number
from autograd.engine.dispatch import FUNCTIONS
from autograd.engine.runs import refusal
from autograd.graph import Array, Node

if TYPE_CHECKING:
    from autograd.engine.storage import Storage

NAMES: dict[int, str] = {}  # a named constant has no node, so its name is kept by the id of its array


def _refuse_to_set(tensor: object, value: object) -> None:
    raise refusal(AttributeError("A Tensor's shape and dtype are fixed. Write t = t.reshape(...) or t.astype(...)."))


class Members(ArrayLike, Conversions):
    __slots__ = ("__weakref__", "_name")
    _stands_in = False  # true of a Tensor that takes the place of an ndarray or a number while jit traces

    if TYPE_CHECKING:
        node: Node | None
        shape: tuple[int, ...]
        dtype: np.dtype
        ndim: int
        size: int
        nbytes: int
        itemsize: int

        @property
        def storage(self) -> Storage: ...
    else:
        shape, dtype, ndim, size, nbytes, itemsize = (
            property(attrgetter(f"_storage.value.{name}"), _refuse_to_set)
            for name in "shape dtype ndim size nbytes itemsize".split()
        )

    __hash__ = Conversions.__hash__

    def _apparent_class(self: Array, skip: int = 0) -> type:
        """What `isinstance` falls back on. Our own code is told the truth."""
        if not is_disguised(self):
            return type(self)
        package, function = frames.name_of_caller(skip)
        kind = type(self) if frames.is_ours(package) else self._plain_type()
        if function == "__instancecheck__" and not hasattr(kind, "__iter__"):
            _set_class(self, _without_rows(type(self)))  # type: ignore[arg-type]
        return kind

    __class__ = property(_apparent_class)  # type: ignore[assignment]

    def _plain_type(self: Array) -> type:
        if is_python_number(self):
            return complex if self.dtype.kind == "c" else float
        return self.dtype.type if FUNCTIONS["is scalar"](self) else np.ndarray

    @property
    def requires_grad(self) -> bool:
        """Set it to False on a leaf to freeze it."""
        self.storage.refresh()  # a view needs a gradient once its base does
        return self.node is not None

    @requires_grad.setter
    def requires_grad(self, needed: bool) -> None:
        if bool(needed) == self.requires_grad:
            return
        if hasattr(self.storage, "base"):
            raise ValueError("A view follows its base. Make a Tensor of its own: Tensor(t.detach(), requires_grad).")
        if not self.is_leaf or self.dtype.kind not in "fc":
            raise errors.cannot_set_requires_grad(needed, self.dtype)
        tensor, node = cast(core.Tensor, self), core.leaf()
        self.storage.write(self.storage.read(), node)
        core.attach(tensor, node if needed else None)
        tensor.name, tensor.grad = self.name, None

    @property
    def is_leaf(self) -> bool:
        """False if it needs a gradient because recorded ops made it. Constants and parameters are leaves."""
        return not self.requires_grad or self.node is None or not self.node.op.rules

    @property
    def name(self) -> str | None:
        """What pictures and messages call this Tensor."""
        return getattr(self, "_name", None)

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name if name is None else str(name)
        if self._name and self.node:
            self.node.notes["name"] = self._name
        elif self._name:
            value = self.storage.read()
            with contextlib.suppress(TypeError):  # a NumPy scalar can't say when it is freed
                finalize(value, NAMES.pop, id(value), None)
                NAMES[id(value)] = self._name

    def descend(self: Array, direction: Array, rate: Array) -> None:
        """Subtract `rate * direction`, unrecorded: an optimiser's update, with no needless copy."""
        core.interpreter.get().storage_of(self).subtract(direction * rate)

    def __deepcopy__(self, memo: object = None) -> core.Tensor:
        if not self.is_leaf:
            return self.copy()  # stays in the graph, as a copy of an array would
        build, args = self.__reduce__()
        return build(*args)

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple:
        finished = bool(self.node and self.node.notes.get("finished"))
        state = self.storage.read(), self.requires_grad, not self.is_leaf, finished, self.name, self.storage.grad
        return rebuild, (type(self), *state)


_set_class = vars(object)["__class__"].__set__


@functools.cache
def _without_rows(kind: type) -> type:
    """`isinstance(x, Iterable)` goes on to ask x's real class. So a number takes this one, until it is next used."""

    def resume(self: Array, name: str) -> object:
        _set_class(self, kind)
        if name in lacking:
            raise AttributeError(name)
        return self._apparent_class(skip=1) if name == "__class__" else getattr(self, name)

    lacking = dict.fromkeys(("__iter__", "__len__", "__contains__"))
    return type(kind.__name__, (kind,), {"__slots__": (), "__getattribute__": resume, **lacking})


def rebuild(
    kind: type[core.Tensor], value: Array, needed: bool, computed: bool, finished: bool, name: str | None, grad: Array
) -> core.Tensor:
    node = lifetimes.cut_off("pickle", errors.PICKLED) if computed else core.leaf() if needed else None
    tensor = core.wrap(core.wrap(value).copy("K").storage.read(), node, kind)
    tensor.name, tensor.grad = name, grad
    if node:
        node.notes["finished"] = finished
    return tensor


vars(core)["_rebuild"] = rebuild  # its name in the pickles that version 0.1 wrote
