"""The Python state that a function can reach, as facts to check before its program runs again.

The search follows globals, closures, defaults, containers, and the attributes and methods whose
names appear in the code that it has met. It stops at the code of other libraries, which `vouching`
sees to. A fact that no longer holds means a new trace.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from keyword import iskeyword
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, MethodWrapperType, ModuleType, SimpleNamespace
from typing import Any
from weakref import ref

import numpy as np

from autograd.engine import snapshots
from autograd.engine.blocks import Block
from autograd.engine.frames import is_library, is_ours
from autograd.program.vouching import PURE, home_of
from autograd.tensor import Primitive, Tensor

_PLAIN = int, float, complex, str, bytes, np.generic
_NOT_IN_A_STEP = {"__init__", "__post_init__", "__new__", "__repr__", "__str__", "__getstate__", "__setstate__"}
# Code with all the words of one of these depends on something that neither a fact nor `vouching` can see.
_UNSEEN = {"spawn"}, {"fromfile"}, {"datetime64", "now"}, {"datetime64", "today"}, {"FloatingPointError"}
_READS_ANY_ATTRIBUTE = {"getattr", "attrgetter", "vars", "__dict__", "asdict", "astuple"}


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
    if array.shape != seen.shape or array.dtype != seen.dtype:
        return False
    return (
        snapshots.same_bits(array, seen) if seen.dtype.kind in "fciub" else _same_number(array.tolist(), seen.tolist())
    )


def _same_number(a: Any, b: Any) -> bool:
    return type(a) is type(b) and repr(a) == repr(b)


def _same_items(items: Any, seen: list[Any]) -> bool:
    return len(items) == len(seen) and all(map(operator.is_, items, seen))


HELPERS = {"same_array": _same_array, "same_number": _same_number, "same_items": _same_items}


@functools.lru_cache(maxsize=1024)
def _as_function(test: str) -> Callable[[Any, Any], bool]:
    return eval(f"lambda holder, seen: {test.format('holder', 'seen')}", dict(HELPERS))


def _package(x: Any) -> str:
    """Of a module, or of the module that defines `x`."""
    return str(x.__name__ if isinstance(x, ModuleType) else getattr(x, "__module__", "")).partition(".")[0]


@functools.cache
def _in_library(name: str) -> bool:
    """Whether a module is the engine, part of Python, or installed code that makes no use of the engine."""
    package, namespace = str(name).partition(".")[0], getattr(sys.modules.get(name), "__dict__", {})
    if package in {*sys.stdlib_module_names, "autograd"}:
        return True
    if not is_library(package):
        return False
    code = (x for x in list(namespace.values()) if issubclass(type(x), ModuleType | type | FunctionType))
    return not any(is_ours(_package(base)) for x in code for base in _bases(x))


def _bases(x: Any) -> tuple[Any, ...]:
    return x.__mro__ if isinstance(x, type) else (x,)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _words(code: CodeType) -> set[str]:
    return {x for part in _nested(code) for x in (*part.co_names, *part.co_consts) if isinstance(x, str)}


@functools.lru_cache(maxsize=512)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opcode in dis.hasname]


def _globals_in(code: CodeType) -> set[tuple[str, str]]:
    """Each use of a global, as (operation, name). An attribute such as `self.loss` is not one."""
    steps = (step for part in _nested(code) for step in _instructions(part))
    return {(step.opname, step.argval) for step in steps if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))}


def _is_structure(x: Any) -> bool:
    """Part of a model, which `parameters()` finds without naming it."""
    if isinstance(x, list | tuple | dict):
        return any(map(_is_structure, x.values() if isinstance(x, dict) else x))
    return isinstance(x, Block) or (isinstance(x, Tensor) and x.node is not None and not x.node.op.rules)


def _is_plain(x: Any) -> bool:
    return isinstance(x, _PLAIN) and not isinstance(x, np.void)  # a row of a structured array can change


class Watch:
    def __init__(self, roots: list[tuple[str, Any]]) -> None:
        self.facts: list[Fact] = []
        self.labels: dict[int, str] = {}
        self.functions: list[FunctionType] = []
        self.iterators: list[str] = []
        self.opaque: list[str] = []  # objects that could change without a sign
        self.arrays: list[tuple[str, np.ndarray]] = []
        self._generators: list[tuple[str, Any]] = []
        self._names: set[str] = set()  # in the user's code
        self._names_in_ours = {"forward"}  # these say nothing about the user's own classes
        self._met: dict[Any, Any] = {}
        self._objects: list[tuple[str, Any]] = []
        self._queue = deque(roots)
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            for label, holder in self._objects:  # again, since more names may have turned up
                self._attributes(label, holder)
        if not self._names & {"next", "__next__"}:
            self.opaque, self.iterators = self.opaque + self.iterators, []
        self.opaque += [" and ".join(sorted(words)) for words in _UNSEEN if words <= self._names]
        self._random_states = self._read_random_states()

    def code(self) -> set[CodeType]:
        return {part for function in self.functions for part in _nested(function.__code__)}

    def changed(self) -> list[Fact]:
        return [fact for fact in self.facts if not fact.holds()]

    def drawn_from(self) -> list[str]:
        now = self._read_random_states()
        return [label for (label, a, _), (_, b, _) in zip(self._random_states, now, strict=True) if a != b]

    def restore(self) -> None:
        for fact in self.changed():
            fact.restore()
        for _, _, put_back in self._random_states:
            put_back()

    def _read_random_states(self) -> list[tuple[str, bytes, Any]]:
        import pickle
        import random

        states = []
        for label, rng in [("np.random", np.random), ("random", random), *self._generators]:
            if isinstance(rng, np.random.Generator):
                state, store = rng.bit_generator.state, functools.partial(setattr, rng.bit_generator, "state")
            elif hasattr(rng, "get_state"):
                state, store = rng.get_state(), rng.set_state
            else:
                state, store = rng.getstate(), rng.setstate
            states.append((label, pickle.dumps(state), functools.partial(store, state)))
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
        if isinstance(value, type):  # named, and so perhaps called
            self._queue += [
                (label, vars(base).get(name)) for base in value.__mro__ for name in ("__init__", "__post_init__")
            ]

    def _visit(self, label: str, x: Any) -> None:
        if isinstance(x, Tensor):
            if self.labels.get(id(x), "]").endswith("]"):  # `layer.weight` says more than `params[0]`
                self.labels[id(x)] = label
        elif x is None or _is_plain(x) or not self._is_new(id(x), x):
            return
        elif isinstance(x, FunctionType):
            self._function(x)
        elif isinstance(x, MethodType):
            self._queue += (label, x.__func__), (label, x.__self__)
        elif isinstance(x, BuiltinMethodType | MethodWrapperType):
            self._queue.append((label, None if isinstance(x.__self__, ModuleType) else x.__self__))
        elif isinstance(x, functools.partial):
            self._queue += (label, x.func), (label, x.args), (label, x.keywords)
        elif isinstance(x, property | staticmethod | classmethod):
            self._queue.append((label, x.fget if isinstance(x, property) else x.__func__))
        elif isinstance(x, tuple | list | dict | set | deque):
            self._container(label, x)
            self._objects += [(label, x)] * hasattr(x, "__dict__")
        elif isinstance(x, ModuleType | type):
            home = x.__name__ if isinstance(x, ModuleType) else x.__module__
            if not _in_library(home) or (isinstance(x, ModuleType) and home_of(home) not in (*PURE, "autograd")):
                self._objects.append((label, x))
                self._queue += [(label, base) for base in getattr(x, "__bases__", ())]
            if isinstance(x, type) and not _in_library(home) and not is_ours(_package(x)):  # a method may be added
                self.facts.append(Fact(label, "len({0}) == {1}", vars(x), len(vars(x)), lambda: None))
        elif isinstance(x, Primitive):
            self._queue += (label, x.forward), (label, x.rules)
        elif hasattr(type(x), "__array__"):
            with contextlib.suppress(TypeError, RuntimeError):  # it refuses to be an ndarray, and so can't be seen
                self._array(label, x, np.asarray(x))
            self._objects += [(label, x)] * (hasattr(x, "__dict__") and not hasattr(x, "iloc"))
        elif isinstance(x, np.random.BitGenerator):
            self._generators.append((label, np.random.Generator(x)))
        elif isinstance(x, np.random.Generator | np.random.RandomState) or hasattr(type(x), "getrandbits"):
            self._generators.append((label, x))
        elif isinstance(x, Iterator):
            self.iterators.append(label)
        elif "__wrapped__" in getattr(x, "__dict__", ()):
            self._queue.append((label, x.__wrapped__))
        elif not hasattr(x, "__dict__") and not hasattr(x, "__slots__") and _package(type(x)) != "numpy":
            is_immutable = type(x) in (object, slice, type(...)) or type(x).__hash__ not in (None, object.__hash__)
            self.opaque += [label] * (
                not (is_immutable or callable(x) or hasattr(x, "__get__"))
                or isinstance(x, memoryview | ContextVar | ref)
            )
        elif _package(type(x)) not in ("autograd", "numpy", "builtins") or hasattr(x, "coef"):  # np.polynomial
            self._objects.append((label, x))
            self._queue.append((label, type(x)))
            if type(getattr(x, "__dict__", None)) is dict:
                self.facts.append(Fact(label, "len({0}) == {1}", vars(x), len(vars(x)), self._refill(vars(x))))

    def _array(self, label: str, x: Any, array: np.ndarray) -> None:
        seen = snapshots.snapshot(array) if array.dtype.kind in "fciub" else array.copy()  # programs share a large one
        put_back = functools.partial(operator.setitem, x, slice(None) if seen.ndim else ..., seen)
        self._queue += [(label, item) for item in array.flat] if array.dtype == object else []
        if isinstance(x, np.ndarray):
            self.arrays.append((label, x))
        if type(x) is np.ndarray and x.nbytes < snapshots.LARGE:
            test = f"{{0}}.tobytes() == {{1}} and {{0}}.shape == {x.shape}"
            self.facts.append(Fact(label, test, x, x.tobytes(), put_back))
        else:
            self.facts.append(Fact(label, "same_array({0}, {1})", x, seen, put_back))

    @staticmethod
    def _refill(container: Any) -> Callable[[], Any]:
        items = container.copy()
        add = container.extend if isinstance(container, list | deque) else container.update
        return lambda: (container.clear(), add(items))

    def _container(self, label: str, x: Any) -> None:
        values = list(x.values() if isinstance(x, dict) else x)
        keys = x if isinstance(x, dict) else getattr(x, "_fields", range(len(x)))
        self._queue += [(f"{label}[{key!r}]", value) for key, value in zip(keys, values, strict=True)]
        self._queue += [(label, key) for key in x] if isinstance(x, dict) else []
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
        namespace = f.__globals__
        is_followed = not _in_library(namespace.get("__name__"))
        for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
            try:
                value = cell.cell_contents
            except ValueError:  # not assigned yet
                continue
            if is_followed:
                self._slot(name, "{0}.cell_contents", cell, value, functools.partial(setattr, cell, "cell_contents"))
            elif callable(value):  # a library's wrapper, as `grad` makes, around the user's function
                self._queue.append((name, value))
        if not is_followed:
            return
        self.functions.append(f)
        self._queue += (f.__name__, f.__defaults__), (f.__name__, tuple((f.__kwdefaults__ or {}).values()))
        words, in_ours = _words(f.__code__), is_ours(str(namespace.get("__name__")).partition(".")[0])
        (self._names_in_ours if in_ours else self._names).update(words)
        imported = {
            step.argval for part in _nested(f.__code__) for step in _instructions(part) if step.opname == "IMPORT_NAME"
        }
        self._queue += [(name, sys.modules.get(name)) for name in imported if not in_ours]
        if vars(f) and (not in_ours or "__wrapped__" in vars(f)):
            self._objects.append((f.__name__, f))
        if not in_ours:  # a notebook's autoreload swaps the code
            for name in ("__code__", *["__defaults__"] * bool(f.__defaults__)):
                self._slot(f.__name__, f"{{0}}.{name}", f, getattr(f, name), functools.partial(setattr, f, name))
        if not in_ours and "globals" not in words:
            uses = _globals_in(f.__code__)
            words = {name for _, name in uses}
            for name in words - namespace.keys():
                if ("STORE_GLOBAL", name) in uses:
                    forget = functools.partial(namespace.pop, name)
                    self.facts.append(Fact(name, "{1} not in {0}", namespace, name, forget))
        for name in sorted(words & namespace.keys()):
            is_fixed = in_ours and name.startswith("__")  # such as __all__
            if name.isidentifier() and not is_fixed and self._is_new((id(namespace), name), namespace):
                store = functools.partial(operator.setitem, namespace, name)
                self._member(name, f"{{0}}[{name!r}]", namespace, namespace[name], store, in_ours)

    def _member(self, label: str, place: str, holder: Any, value: Any, store: Any, in_ours: bool) -> None:
        """A global, or an attribute of a module or a class. Users redefine their own code, but not ours."""
        if in_ours and (callable(value) or isinstance(value, ModuleType | property)):
            self._queue.append((label, value))
        else:
            self._slot(label, place, holder, value, store)

    def _attributes(self, label: str, holder: Any) -> None:
        is_instance = not isinstance(holder, type | ModuleType)
        kinds = _bases(type(holder) if is_instance else holder)
        is_known_to_ours = any(is_ours(_package(kind)) for kind in kinds)
        names = self._names | self._names_in_ours if is_known_to_ours else self._names
        found = dict(getattr(holder, "__dict__", {}))
        for kind in kinds if is_instance else ():
            slots = (name for name, x in vars(kind).items() if inspect.ismemberdescriptor(x))
            found |= {name: getattr(holder, name) for name in slots if hasattr(holder, name)}
        for name, value in found.items():
            if name.startswith("__") and name.endswith("__"):  # operators are called without being named
                is_read = isinstance(value, FunctionType) and name not in _NOT_IN_A_STEP
            else:
                is_read = name in names or (is_instance and self._is_read_unnamed(holder, value))
            if not (is_read and self._is_new((id(holder), name), holder)):
                continue
            quoted = ascii(name).replace("{", "{{").replace("}", "}}")
            place = f"{{0}}.{name}" if name.isidentifier() and not iskeyword(name) else f"getattr({{0}}, {quoted})"
            if is_instance:
                self._slot(f"{label}.{name}", place, holder, value, functools.partial(object.__setattr__, holder, name))
            else:
                place = f"{{0}}.__dict__[{quoted}]"  # as stored, whatever a descriptor would make of it
                store = functools.partial(setattr, holder, name)
                self._member(f"{label}.{name}", place, holder, value, store, is_ours(_package(holder)))

    def _is_read_unnamed(self, holder: Any, value: Any) -> bool:
        if _in_library(type(holder).__module__) and not isinstance(holder, SimpleNamespace):  # as a sparse matrix does
            return home_of(type(holder).__module__) in PURE
        return _is_structure(value) or not self._names.isdisjoint(_READS_ANY_ATTRIBUTE)
