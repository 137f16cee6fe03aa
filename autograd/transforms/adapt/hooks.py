"""What rewritten code calls. An operator or a property may be Python code too, which has to be adapted in turn."""

import functools
import operator

import numpy as np

from autograd.engine.disguise import is_python_number
from autograd.engine.dispatch import Function
from autograd.engine.observers import is_ordinary
from autograd.engine.trees import tree_map
from autograd.graph import Array
from autograd.ops.arguments import holds_tensor
from autograd.tensor import Tensor
from autograd.transforms.adapt.buffers import Buffer, as_buffer, is_idle, make_writable
from autograd.transforms.adapt.calls import callee, joined, substitute
from autograd.transforms.adapt.rewriting import OPERATORS
from autograd.transforms.adapt.scalars import as_python, is_finite
from autograd.transforms.adapt.substitutes import method_of

__relays__ = True  # what is called from here, the user called
ARRAYS = frozenset({Tensor, Buffer, np.ndarray, float, int, complex, bool, np.float64, np.float32, np.int64})
FUNCTION = {f"{i}{name}": getattr(operator, f"{i}{name}") for name in OPERATORS.values() for i in ("", "i")}

MAY_RAISE = {"truediv", "itruediv", "pow", "ipow"}

Step = tuple[str, Array]  # "attribute" and a name, or "item" and an index


def _method(x: object, name: str) -> Array:
    return None if type(x) in ARRAYS else method_of(x, name)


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
    if type(x) is np.ndarray and not is_ordinary() and holds_tensor(index):
        x = as_buffer(x.copy())  # under jit, the index may differ from call to call
    return x[index] if type(x) in ARRAYS or not (method := _method(x, "__getitem__")) else method(x, index)


def negative(x: Array) -> Array:
    return -x if type(x) in ARRAYS or not (method := _method(x, "__neg__")) else method(x)


def binary(name: str, a: Array, b: Array) -> Array:
    """`a + b` for "add", and `a += b` for "iadd"."""
    if type(a) in ARRAYS and type(b) in ARRAYS:
        result = FUNCTION[name](a, b)
        return (
            _as_python_would(name, a, b, result)
            if name in MAY_RAISE and type(result) is Tensor and not result.shape
            else result
        )
    if isinstance(a, str) and holds_tensor(b):  # text for a log
        b = tree_map(lambda x: x.numpy()[()] if isinstance(x, Tensor) else x, b)
    elif isinstance(a, np.ndarray | Tensor) or isinstance(b, np.ndarray | Tensor):
        a, b = a if name == "iadd" else joined(a), joined(b)  # a list's += extends it
    for x, dunder, y in _attempts(name, a, b):
        if method := _method(x, dunder):
            if (result := method(x, y)) is not NotImplemented:
                return result
        elif hasattr(y, "iloc") or (not isinstance(x, Tensor | float | int | np.generic) and not hasattr(y, "nnz")):
            break  # compiled code, which has the first say
    return FUNCTION[name](a, b)


def _attempts(name: str, a: object, b: object) -> list[tuple[object, str, object]]:
    """The methods that Python would try for an operator, in order."""
    plain = name.removeprefix("i")
    attempts = [(a, f"__{each}__", b) for each in dict.fromkeys((name, plain)) if hasattr(type(a), f"__{each}__")]
    if type(b) is not type(a):
        reflected = f"__r{plain}__"
        overrides = issubclass(type(b), type(a)) and getattr(type(b), reflected, 0) is not getattr(
            type(a), reflected, 0
        )
        attempts.insert(max(len(attempts) - overrides, 0), (b, reflected, a))
    return attempts


def _as_python_would(name: str, a: Array, b: Array, result: Tensor) -> Array:
    """Where NumPy gives inf or NaN, Python's numbers raise, or go complex."""
    if not (is_python_number(a) and is_python_number(b)):
        return result
    if (
        not is_finite(result)
        and type(FUNCTION[name](*[x.item() if isinstance(x, Tensor) else x for x in (a, b)])) is complex
    ):
        result = (a + 0j) ** b
    return as_python(result)


def _sum(items: Array, start: Array = 0) -> Array:
    items = [*items]
    return (
        sum(items, start)
        if ARRAYS.issuperset(map(type, items))
        else functools.reduce(functools.partial(binary, "add"), items, start)
    )


def _with_key(function: Function) -> Function:
    return lambda *args, key=None, **options: function(*args, key=key and callee(key), **options)


substitute(
    {sum: _sum, abs: lambda x: (_method(x, "__abs__") or abs)(x)} | {f: _with_key(f) for f in (min, max, sorted)}
)


def _follow(x: Array, steps: tuple[Step, ...]) -> Array:
    for kind, key in steps:
        x = item(x, key) if kind == "item" else attribute(x, key)
    return x


def _put(holder: Array, step: Step, value: Array) -> None:
    kind, key = step
    if kind == "attribute":
        found = getattr(type(holder), key, None)
        is_plain = type(found) is property and found.fset and type(holder).__setattr__ is object.__setattr__
        callee(found.fset)(holder, value) if is_plain else setattr(holder, key, value)  # type: ignore[union-attr]
    elif type(holder) is Buffer and is_idle(holder) and not holds_tensor(value):
        holder._storage.lend()[key] = value
    elif method := _method(holder, "__setitem__"):
        method(holder, key, value)
    else:
        holder[key] = value


def store(value: Array, root: list, is_variable: bool, *steps: Step) -> Array:
    """Write to what `steps` lead to from `root[0]`. That is returned, since it may have become a Tensor."""
    holder = _follow(root[0], steps[:-1]) if len(steps) > 1 else root[0]
    if type(holder) is np.ndarray and holds_tensor(value) and steps[-1][0] == "item":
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
    before = id(place.root[0])
    if np.ndarray in (type(place.old), type(place.holder)) and holds_tensor(value):
        place.old = place.holder = None
        make_writable(place.root, place.is_variable, place.steps)
        place.read()
    new = binary(f"i{name}", place.old, value)
    if not place.steps:
        return new
    _put(place.holder, place.steps[-1], new)
    return None if id(place.root[0]) == before else place.root[0]


def latest(replaced: Array, variable: Array) -> Array:
    """What `a` holds after `a[i] += value`. Working out the value may have changed that too."""
    return variable if replaced is None else replaced
