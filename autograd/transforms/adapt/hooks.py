"""What rewritten code calls. An operator or a property may be Python code too, which has to be adapted in turn."""

import functools
import operator
from types import FunctionType
from typing import NoReturn

import numpy as np

from autograd.engine.disguise import refusal
from autograd.engine.trees import tree_map
from autograd.graph import Array
from autograd.ops.arguments import holds_tensor
from autograd.tensor import ORDINARY, Tensor, interpreter
from autograd.transforms.adapt.calls import callee, joined
from autograd.transforms.adapt.rewriting import OPERATORS
from autograd.transforms.adapt.substitutes import Buffer, as_buffer, is_idle
from autograd.transforms.adapt.writes import make_writable

__relays__ = True  # what is called from here, the user called
ARRAYS = frozenset({Tensor, Buffer, np.ndarray, float, int, complex, bool, np.float64, np.float32, np.int64})
FUNCTION = {f"{i}{name}": getattr(operator, f"{i}{name}") for name in OPERATORS.values() for i in ("", "i")}

Step = tuple[str, Array]  # "attribute" and a name, or "item" and an index


def _method(x: object, name: str) -> Array:
    """A method of x's class, adapted, if it is written in Python."""
    method = None if type(x) in ARRAYS or isinstance(x, Tensor) else getattr(type(x), name, None)
    return callee(method) if type(method) is FunctionType else None


def attribute(x: Array, name: str) -> Array:
    found = None if type(x) in ARRAYS else getattr(type(x), name, None)
    if type(found) is property and found.fget and not hasattr(type(x), "__getattr__"):
        return callee(found.fget)(x)
    if type(found) is functools.cached_property and name not in vars(x):
        x.__dict__[name] = callee(found.func)(x)
    return getattr(x, name)


def item(x: Array, index: Array) -> Array:
    if type(x) is Buffer and is_idle(x) and isinstance(number := x._storage.value[index], np.generic):
        return number
    if type(x) is np.ndarray and interpreter.get() is not ORDINARY and holds_tensor(index):
        x = as_buffer(x.copy())  # under jit, the index may differ from call to call
    return x[index] if type(x) in ARRAYS or not (method := _method(x, "__getitem__")) else method(x, index)


def negative(x: Array) -> Array:
    return -x if type(x) in ARRAYS or not (method := _method(x, "__neg__")) else method(x)


def binary(name: str, a: Array, b: Array) -> Array:
    """`a + b` for "add", and `a += b` for "iadd"."""
    if type(a) in ARRAYS and type(b) in ARRAYS:
        return FUNCTION[name](a, b)
    if isinstance(a, str) and holds_tensor(b):  # text for a log
        b = tree_map(lambda x: x.numpy()[()] if isinstance(x, Tensor) else x, b)
    elif isinstance(a, np.ndarray | Tensor) or isinstance(b, np.ndarray | Tensor):
        a, b = a if name == "iadd" else joined(a), joined(b)  # a list's += extends it
    plain = name.removeprefix("i")
    attempts = [(a, f"__{each}__", b) for each in dict.fromkeys((name, plain)) if hasattr(type(a), f"__{each}__")]
    if type(b) is not type(a):
        goes_first = issubclass(type(b), type(a)) and getattr(type(b), f"__r{plain}__", 0) is not getattr(
            type(a), f"__r{plain}__", 0
        )
        attempts.insert(len(attempts) - goes_first if attempts else 0, (b, f"__r{plain}__", a))
    for x, dunder, y in attempts:
        if method := _method(x, dunder):
            if (result := method(x, y)) is not NotImplemented:
                return result
        elif hasattr(y, "iloc") or (not isinstance(x, Tensor | float | int | np.generic) and not hasattr(y, "nnz")):
            break  # compiled code, which has the first say
    return FUNCTION[name](a, b)


def dividing() -> np.errstate:
    """Round a `try` that expects Python's floats to raise ZeroDivisionError."""

    def refuse(*error: object) -> NoReturn:
        raise refusal(TypeError("A division by zero is caught here, but a Tensor gives inf. Test for 0 with `if`."))

    return np.errstate(divide="call", invalid="call", call=refuse)


def _follow(x: Array, steps: tuple[Step, ...]) -> Array:
    for kind, key in steps:
        x = item(x, key) if kind == "item" else attribute(x, key)
    return x


def _put(holder: Array, step: Step, value: Array) -> None:
    kind, key = step
    if kind == "attribute":
        setattr(holder, key, value)
    elif type(holder) is Buffer and is_idle(holder) and not holds_tensor(value):
        holder._storage.lend()[key] = value
    elif method := _method(holder, "__setitem__"):
        method(holder, key, value)
    else:
        holder[key] = value


def store(value: Array, root: list, is_variable: bool, *steps: Step) -> Array:
    """Write to what `steps` lead to from `root[0]`. That is returned, since it may have become a Tensor."""
    holder = _follow(root[0], steps[:-1]) if len(steps) > 1 else root[0]
    if type(holder) is np.ndarray and holds_tensor(value):
        del holder
        make_writable(root, is_variable, steps[:-1])
        holder = _follow(root[0], steps[:-1])
    _put(holder, steps[-1], value)
    return root[0]


class Place:
    """The left side of a `+=`, which Python reads before it works out the right."""

    def __init__(self, root: list, is_variable: bool, *steps: Step) -> None:
        self.root, self.is_variable, self.steps = root, is_variable, steps
        self.holder, self.old = None, root[0]
        if steps:
            self.read()

    def read(self) -> None:
        self.holder = _follow(self.root[0], self.steps[:-1])
        self.old = _follow(self.holder, self.steps[-1:])


def update(place: Place, name: str, value: Array) -> Array:
    if np.ndarray in (type(place.old), type(place.holder)) and holds_tensor(value):
        place.old = place.holder = None
        make_writable(place.root, place.is_variable, place.steps)
        place.read()
    new = binary(f"i{name}", place.old, value)
    if not place.steps:
        return new
    _put(place.holder, place.steps[-1], new)
    return place.root[0]
