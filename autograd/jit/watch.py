"""The Python state that a function can reach, as facts to check before its program runs again.

The search follows globals, closures, defaults, containers, and the attributes and methods whose
names appear in the code that it has met. A fact that no longer holds means a new trace.
"""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from autograd import snapshots
from autograd.graph import Block
from autograd.tensor import Tensor

_LIBRARIES = {*sys.stdlib_module_names, "autograd", "numpy", "scipy", "pandas", "numba"}
_PLAIN = int, float, complex, str, bytes, np.generic
_ALWAYS = {"forward", "__call__", "__getitem__", "__iter__", "__len__", "__getattr__"}


@dataclass
class Fact:
    label: str
    test: str  # an expression in {0}, the holder, and {1}, what was seen
    holder: Any
    seen: Any
    restore: Callable[[], Any]

    def holds(self) -> bool:
        try:
            return bool(_as_function(self.test)(self.holder, self.seen))
        except (LookupError, AttributeError, ValueError):
            return False


def _same_array(array: Any, seen: np.ndarray) -> bool:
    array = np.asarray(array)
    return array.shape == seen.shape and array.dtype == seen.dtype and snapshots.same_bits(array, seen)


def same_number(a: Any, b: Any) -> bool:
    return type(a) is type(b) and repr(a) == repr(b)


def _same_items(items: Any, seen: list[Any]) -> bool:
    return len(items) == len(seen) and all(map(operator.is_, items, seen))


HELPERS = {"same_array": _same_array, "same_number": same_number, "same_items": _same_items}


@functools.lru_cache(maxsize=1024)
def _as_function(test: str) -> Callable[[Any, Any], bool]:
    return eval(f"lambda holder, seen: {test.format('holder', 'seen')}", dict(HELPERS))


def _in_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _words(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words(constant)
        elif isinstance(constant, str):
            yield constant


def _is_structure(x: Any) -> bool:
    """Part of a model, which `parameters()` finds without naming it."""
    if isinstance(x, list | tuple | dict):
        return any(map(_is_structure, x.values() if isinstance(x, dict) else x))
    return isinstance(x, Block) or (isinstance(x, Tensor) and x.node is not None and x.node.op is None)


class Watch:
    def __init__(self, roots: dict[str, Any]) -> None:
        self.facts: list[Fact] = []
        self.labels: dict[Tensor, str] = {}
        self.functions: list[FunctionType] = []
        self.iterators: list[str] = []
        self.generators: dict[str, Any] = {}
        self._names = set(_ALWAYS)
        self._met: dict[Any, Any] = {}
        self._objects: list[tuple[str, Any]] = []
        self._queue = deque(roots.items())
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            for label, holder in self._objects:  # again, since more names may have turned up
                self._attributes(label, holder)
        if not self._names & {"next", "__next__"}:
            self.iterators.clear()
        self._random_states = self._read_random_states()

    def changed(self) -> list[str]:
        return [fact.label for fact in self.facts if not fact.holds()]

    def drawn_from(self) -> list[str]:
        now = self._read_random_states()
        return [label for label, (state, _) in self._random_states.items() if repr(state) != repr(now[label][0])]

    def restore(self) -> None:
        for fact in self.facts:
            if not fact.holds():
                fact.restore()
        for label in self.drawn_from():
            state, set_state = self._random_states[label]
            set_state(state)

    def _read_random_states(self) -> dict[str, tuple[Any, Callable[[Any], Any]]]:
        import random

        states = {}
        for label, rng in {"np.random": np.random, "random": random, **self.generators}.items():
            if isinstance(rng, np.random.Generator):
                states[label] = rng.bit_generator.state, functools.partial(setattr, rng.bit_generator, "state")
            elif hasattr(rng, "get_state"):
                state = [x.tolist() if isinstance(x, np.ndarray) else x for x in rng.get_state()]
                states[label] = tuple(state), rng.set_state
            else:
                states[label] = rng.getstate(), rng.setstate
        return states

    def _is_new(self, key: Any, keep: Any) -> bool:
        return key not in self._met and self._met.setdefault(key, [keep]) is not None

    def _slot(self, label: str, place: str, holder: Any, value: Any, store: Callable[[Any], Any]) -> None:
        """`place`, an expression in the holder, has `value`."""
        test = f"{place} is {{1}}"
        if isinstance(value, _PLAIN) and not isinstance(value, bool):
            test = f"({test} or same_number({place}, {{1}}))"
        self.facts.append(Fact(label, test, holder, value, functools.partial(store, value)))
        self._queue.append((label, value))

    def _visit(self, label: str, x: Any) -> None:
        if isinstance(x, Tensor):
            if self.labels.get(x, "]").endswith("]"):  # `layer.weight` says more than `params[0]`
                self.labels[x] = label
        elif x is None or isinstance(x, _PLAIN) or not self._is_new(id(x), x):
            return
        elif isinstance(x, FunctionType):
            self._function(x)
        elif isinstance(x, MethodType):
            self._queue += (label, x.__func__), (label, x.__self__)
        elif isinstance(x, functools.partial):
            self._queue += (label, x.func), (label, x.args), (label, x.keywords)
        elif isinstance(x, property | staticmethod | classmethod):
            self._queue.append((label, x.fget if isinstance(x, property) else x.__func__))
        elif isinstance(x, tuple | list | dict | set | deque):
            self._container(label, x)
        elif isinstance(x, ModuleType | type):
            if not _in_library(x.__name__ if isinstance(x, ModuleType) else x.__module__):
                self._objects.append((label, x))
                self._queue += [(label, base) for base in getattr(x, "__bases__", ())]
        elif hasattr(type(x), "__array__"):
            seen = np.array(x)
            put_back = functools.partial(operator.setitem, x, slice(None) if seen.ndim else ..., seen)
            if type(x) is np.ndarray and x.nbytes < snapshots.LARGE:
                test = f"{{0}}.tobytes() == {{1}} and {{0}}.shape == {x.shape}"
                self.facts.append(Fact(label, test, x, x.tobytes(), put_back))
            else:
                self.facts.append(Fact(label, "same_array({0}, {1})", x, seen, put_back))
        elif isinstance(x, np.random.Generator | np.random.RandomState) or type(x).__module__ == "random":
            self.generators[label] = x
        elif isinstance(x, Iterator):
            self.iterators.append(label)
        elif hasattr(x, "__dict__") and "__wrapped__" in vars(x):
            self._queue.append((label, x.__wrapped__))
        elif not _in_library(type(x).__module__) or type(x).__name__.endswith("Namespace"):
            self._objects.append((label, x))
            self._queue.append((label, type(x)))
            if hasattr(x, "__dict__"):
                self.facts.append(Fact(label, "len({0}) == {1}", vars(x), len(vars(x)), self._refill(vars(x))))

    @staticmethod
    def _refill(container: Any) -> Callable[[], Any]:
        items = container.copy()
        add = container.extend if isinstance(container, list | deque) else container.update
        return lambda: (container.clear(), add(items))

    def _container(self, label: str, x: Any) -> None:
        values = list(x.values() if isinstance(x, dict) else x)
        keys = x if isinstance(x, dict) else getattr(x, "_fields", range(len(x)))
        self._queue += [(f"{label}[{key!r}]", value) for key, value in zip(keys, values, strict=True)]
        if isinstance(x, tuple):
            return
        refill = self._refill(x)
        if isinstance(x, list) and len(x) <= 16:
            self.facts.append(Fact(label, "len({0}) == {1}", x, len(x), refill))
            self.facts += [Fact(label, f"{{0}}[{i}] is {{1}}", x, item, refill) for i, item in enumerate(x)]
        else:
            self.facts.append(Fact(label, "same_items({0}, {1})", x, list(x), refill))
            if isinstance(x, dict):
                self.facts.append(Fact(label, "same_items({0}.values(), {1})", x, values, refill))

    def _function(self, f: FunctionType) -> None:
        ours = not _in_library(f.__globals__.get("__name__"))
        for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
            try:
                value = cell.cell_contents
            except ValueError:  # not assigned yet
                continue
            if ours:
                self._slot(name, "{0}.cell_contents", cell, value, functools.partial(setattr, cell, "cell_contents"))
            elif callable(value):  # a library's wrapper, as `grad` makes, around the user's function
                self._queue.append((name, value))
        if not ours:
            return
        self.functions.append(f)
        self._queue += (f.__name__, f.__defaults__), (f.__name__, tuple((f.__kwdefaults__ or {}).values()))
        words = set(_words(f.__code__))
        self._names |= words
        for name in sorted(words & f.__globals__.keys()):
            if name.isidentifier() and self._is_new((id(f.__globals__), name), f.__globals__):
                self._member(name, f"{{0}}[{name!r}]", f.__globals__, f.__globals__, name)

    def _member(self, label: str, place: str, holder: Any, namespace: Any, name: str) -> None:
        """A global, or an attribute of a module or a class."""
        value = namespace[name]
        is_code = isinstance(value, FunctionType | type | ModuleType | np.ufunc | property | staticmethod | classmethod)
        is_code = is_code or inspect.isdatadescriptor(value) or inspect.isroutine(value)
        if isinstance(value, ModuleType) or (is_code and (isinstance(holder, type) or namespace.get("__package__"))):
            self._queue.append((label, value))  # scripts and notebooks redefine functions; packages don't
        elif type(value).__module__ == "autograd.tensor" and not isinstance(value, Tensor):
            self._queue += (label, value.forward), (label, value.rules)  # a Primitive
        else:
            store = operator.setitem if holder is namespace else setattr
            self._slot(label, place, holder, value, functools.partial(store, holder, name))

    def _attributes(self, label: str, holder: Any) -> None:
        namespace = getattr(holder, "__dict__", {})
        is_instance = not isinstance(holder, type | ModuleType)
        slots = [name for kind in type(holder).__mro__ for name in vars(kind).get("__slots__", ())]
        for name in [*namespace, *(name for name in slots if is_instance and hasattr(holder, name))]:
            by_walking = is_instance and ("getattr" in self._names or _is_structure(namespace.get(name)))
            if not (name in self._names or by_walking) or not self._is_new((id(holder), name), holder):
                continue
            place = (
                f"{{0}}.{name}"
                if name.isidentifier()
                else f"getattr({{0}}, {ascii(name).replace('{', '{{').replace('}', '}}')})"
            )
            if not is_instance:
                if not name.startswith("__") or name in _ALWAYS or isinstance(namespace[name], FunctionType):
                    self._member(f"{label}.{name}", place, holder, namespace, name)
            elif name not in ("__dict__", "__weakref__"):
                store = functools.partial(object.__setattr__, holder, name)
                self._slot(f"{label}.{name}", place, holder, getattr(holder, name), store)
