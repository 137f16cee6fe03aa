"""The base of what `jit`, `checkpoint` and `adapt` return."""

import functools
import inspect
from types import MethodType

from autograd.engine.dispatch import Function


class Wrapper:
    """Passes for the function or the layer that it wraps. Unlike a closure, it is copied and pickled with that."""

    __wrapped__: Function

    def __init__(self, f: Function, *options: object) -> None:
        if not callable(f):
            raise TypeError(f"This takes a function, not a {type(f).__name__}. Pass it without calling it.")
        functools.update_wrapper(self, f, updated=())  # type: ignore[arg-type]
        self.options = options

    def __get__(self, instance: object, owner: object = None) -> object:
        return self if instance is None else MethodType(self, instance)  # type: ignore[arg-type]

    def __reduce__(self) -> str | tuple:
        name = getattr(self, "__qualname__", "")
        is_decorator = getattr(inspect.getmodule(self.__wrapped__), name, None) is self
        return name if is_decorator else (type(self), (self.__wrapped__, *self.options))
