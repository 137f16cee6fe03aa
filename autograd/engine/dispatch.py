"""The table that sends a NumPy call on a Tensor to its differentiable version."""

import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from autograd.graph import Options

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

# NumPy's function, or a ufunc's method such as np.add.reduce -> ours. `autograd.ops` fills it.
FUNCTIONS: dict[object, Function] = {}

# A library -> our module that fills in its less usual functions. That waits until one is called, so importing is quick.
ON_DEMAND: dict[str, list[str]] = {}


class UnsupportedOption(Exception):
    """Raised with an option that has no gradient, as in `UnsupportedOption("mode='median'")`."""


def implements(*functions: object) -> Callable[[F], F]:
    """Register the decorated function as what these NumPy functions do to Tensors."""

    def register(ours: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, ours))
        return ours

    return register


def find(function: object) -> Function | None:
    """Our version of a function that is not yet in the table, if there is one."""
    for library in ON_DEMAND.keys() & sys.modules.keys():
        for module in ON_DEMAND.get(library, ()):
            importlib.import_module(module)
        ON_DEMAND.pop(library, None)
    return FUNCTIONS.get(function)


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
