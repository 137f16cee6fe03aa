"""The table that sends a NumPy call on a Tensor to its differentiable version."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from autograd.graph import Options

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

# NumPy's function, or a ufunc's method such as np.add.reduce -> ours. `autograd.ops` fills it.
FUNCTIONS: dict[object, Function] = {}

# A ufunc of an optional library, by name -> a function that is given the ufunc and returns ours.
FOREIGN: dict[str, Callable[[np.ufunc], Function]] = {}


class UnsupportedOption(Exception):
    """Raised with an option that has no gradient, as in `UnsupportedOption("mode='median'")`."""


def implements(*functions: object) -> Callable[[F], F]:
    """Register the decorated function as what these NumPy functions do to Tensors."""

    def register(ours: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, ours))
        return ours

    return register


def describe(function: Any) -> str:
    """A NumPy function's name, as a user would write it."""
    owner = getattr(function, "__self__", None)
    if hasattr(owner, "nin"):
        return f"{describe(owner)}.{function.__name__}"

    in_numpy = getattr(np, function.__name__, None) is function
    module = "numpy" if in_numpy else getattr(function, "__module__", None) or ""
    return f"{module.replace('numpy', 'np', 1)}.{function.__name__}".lstrip(".")


def refused_option(ours: Function, args: tuple, kwargs: Options) -> str | None:
    """Which part of a call `ours` has no parameter for, if any."""
    signature = inspect.signature(ours)
    try:
        signature.bind_partial(*args, **kwargs)
    except TypeError:
        unknown = [f"{key}=" for key in kwargs if key not in signature.parameters]
        return ", ".join(unknown) or f"{len(args)} positional arguments"
    return None
