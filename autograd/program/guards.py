"""The Python state that a function can reach, as facts to check before its program runs again.

The search follows globals, closures, defaults, containers, and the attributes and methods whose
names appear in the code that it has met. It stops at the code of other libraries, which `vouching`
sees to. A fact that no longer holds means a new trace.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from keyword import iskeyword
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, MethodWrapperType, ModuleType, SimpleNamespace
from typing import Any
from weakref import ref

import numpy as np

from autograd.engine import bytecode
from autograd.engine.blocks import Block
from autograd.engine.frames import is_library, is_ours, package_of
from autograd.program.facts import Fact, fact_of_array, fact_of_generator
from autograd.program.vouching import IMPURE_BUILT_INS, PURE, home_of
from autograd.tensor import Primitive, Tensor

_PLAIN = int, float, complex, str, bytes, np.generic
_NOT_IN_A_STEP = {"__init__", "__post_init__", "__new__", "__repr__", "__str__", "__getstate__", "__setstate__"}
# Code with all the words of one of these depends on something that neither a fact nor `vouching` can see.
_UNSEEN = {"spawn"}, {"fromfile"}, {"datetime64", "now"}, {"datetime64", "today"}, {"FloatingPointError"}
_READS_ANY_ATTRIBUTE = {"getattr", "attrgetter", "vars", "__dict__", "asdict", "astuple"}
_WAYS_OUT = {"random", "matlib", "builtins", "__builtins__", "__import__", *IMPURE_BUILT_INS, *_READS_ANY_ATTRIBUTE}


@functools.cache
def _in_library(name: str) -> bool:
    """Whether a module is the engine, part of Python, or installed code that makes no use of the engine."""
    package, namespace = package_of(name), getattr(sys.modules.get(name), "__dict__", {})
    if package in {*sys.stdlib_module_names, "autograd"}:
        return True
    if not is_library(package):
        return False
    code = (x for x in list(namespace.values()) if issubclass(type(x), ModuleType | type | FunctionType))
    return not any(is_ours(package_of(base)) for x in code for base in _bases(x))


def _bases(x: Any) -> tuple[Any, ...]:
    return x.__mro__ if isinstance(x, type) else (x,)


def _is_structure(x: Any) -> bool:
    """Part of a model, which `parameters()` finds without naming it."""
    if isinstance(x, (list, tuple, dict)):
        return any(map(_is_structure, x.values() if isinstance(x, dict) else x))
    return isinstance(x, Block) or (isinstance(x, Tensor) and x.node is not None and not x.node.op.rules)


def _is_plain(x: Any) -> bool:
    return isinstance(x, _PLAIN) and not isinstance(x, np.void)  # a row of a structured array can change


def _is_arithmetic(x: Any) -> bool:
    """Whether it is plain data, code that the search reads, or part of the engine, `math` or NumPy's arithmetic."""
    if isinstance(x, (FunctionType, ModuleType)):
        home = getattr(x, "__globals__", vars(x)).get("__name__")
    else:
        home = getattr(x, "__module__", None) or type(x).__module__
    if home == "builtins":
        return type(x) in (tuple, list, dict, CodeType) or getattr(x, "__name__", home) not in _WAYS_OUT
    if isinstance(x, np.vectorize) or (isinstance(x, np.ufunc) and x.ntypes == 1 and "O" in x.types[0]):
        return False  # these call Python that the search does not read
    is_read = isinstance(x, FunctionType) and not _in_library(home)
    return is_read or home in ("numpy", "numpy.linalg", "math") or package_of(home) == "autograd"


class Watch:
    def __init__(self, roots: list[tuple[str, Any]]) -> None:
        self.facts: list[Fact] = []
        self.labels: dict[int, str] = {}
        self.tests_identity = False  # whether the user's code has an `is`
        self.functions: list[FunctionType] = []
        self.iterators: list[str] = []
        self.opaque: list[str] = []  # objects that could change without a sign
        self.arrays: list[tuple[str, np.ndarray]] = []
        self._undrawn: list[Fact] = []
        self._imports = False  # whether the user's code has an import statement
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
        self.has_generators = bool(self._undrawn)
        # Code that can reach nothing but arithmetic has no clock, file or random numbers to look out for.
        self.is_only_arithmetic = (
            not self._imports
            and self._names.isdisjoint(_WAYS_OUT)
            and all(_is_arithmetic(x) for (x,) in self._met.values())
        )
        if not self.is_only_arithmetic:
            self._undrawn += fact_of_generator("np.random", np.random), fact_of_generator("random", random)

    def code(self) -> set[CodeType]:
        return {part for function in self.functions for part in bytecode.nested(function.__code__)}

    def changed(self) -> list[Fact]:
        return [fact for fact in self.facts if not fact.holds()]

    def drawn_from(self) -> list[str]:
        return [fact.label for fact in self._undrawn if not fact.holds()]

    def restore(self) -> None:
        for fact in self.facts + self._undrawn:
            if not fact.holds():
                fact.restore()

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
        elif isinstance(x, (BuiltinMethodType, MethodWrapperType)):
            self._queue.append((label, None if isinstance(x.__self__, ModuleType) else x.__self__))
        elif isinstance(x, (operator.attrgetter, operator.methodcaller)):
            self._names.add("attrgetter")
        elif isinstance(x, functools.partial):
            self._queue += (label, x.func), (label, x.args), (label, x.keywords)
        elif isinstance(x, (property, staticmethod, classmethod)):
            self._queue.append((label, x.fget if isinstance(x, property) else x.__func__))
        elif isinstance(x, (tuple, list, dict, set, deque)):
            self._container(label, x)
            self._objects += [(label, x)] * hasattr(x, "__dict__")
        elif isinstance(x, (ModuleType, type)):
            home = x.__name__ if isinstance(x, ModuleType) else x.__module__
            if not _in_library(home) or (isinstance(x, ModuleType) and home_of(home) not in (*PURE, "autograd")):
                self._objects.append((label, x))
                self._queue += [(label, base) for base in getattr(x, "__bases__", ())]
            if isinstance(x, type) and not _in_library(home) and not is_ours(package_of(x)):  # a method may be added
                self.facts.append(Fact(label, "len({0}) == {1}", vars(x), len(vars(x)), lambda: None))
        elif isinstance(x, Primitive):
            self._queue += (label, x.forward), (label, x.rules)
        elif hasattr(type(x), "__array__"):
            with contextlib.suppress(TypeError, RuntimeError):  # it refuses to be an ndarray, and so can't be seen
                self._array(label, x, np.asarray(x))
            self._objects += [(label, x)] * (hasattr(x, "__dict__") and not hasattr(x, "iloc"))
        elif isinstance(x, np.random.Generator):
            self._queue.append((label, x.bit_generator))
        elif isinstance(x, (np.random.BitGenerator, np.random.RandomState)) or hasattr(type(x), "getrandbits"):
            self._undrawn.append(fact_of_generator(label, x))
        elif isinstance(x, Iterator):
            self.iterators.append(label)
        elif "__wrapped__" in getattr(x, "__dict__", ()):
            self._queue.append((label, x.__wrapped__))
        elif not hasattr(x, "__dict__") and not hasattr(x, "__slots__") and package_of(type(x)) != "numpy":
            is_immutable = type(x) in (object, slice, type(...)) or type(x).__hash__ not in (None, object.__hash__)
            self.opaque += [label] * (
                not (is_immutable or callable(x) or hasattr(x, "__get__"))
                or isinstance(x, (memoryview, ContextVar, ref))
            )
        elif package_of(type(x)) not in ("autograd", "numpy", "builtins") or hasattr(x, "coef"):  # np.polynomial
            self._objects.append((label, x))
            self._queue.append((label, type(x)))
            if type(getattr(x, "__dict__", None)) is dict:
                self.facts.append(Fact(label, "len({0}) == {1}", vars(x), len(vars(x)), self._refill(vars(x))))

    def _array(self, label: str, x: Any, array: np.ndarray) -> None:
        self.facts.append(fact_of_array(label, x, array))
        self._queue += [(label, item) for item in array.flat] if array.dtype == object else []
        if isinstance(x, np.ndarray):
            self.arrays.append((label, x))

    @staticmethod
    def _refill(container: Any) -> Callable[[], Any]:
        items = container.copy()
        add = container.extend if isinstance(container, (list, deque)) else container.update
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
        words, in_ours = bytecode.words(f.__code__), is_ours(package_of(namespace.get("__name__")))
        (self._names_in_ours if in_ours else self._names).update(words)
        uses = set() if in_ours else bytecode.uses_of_names(f.__code__)
        self.tests_identity |= any(use == "IS_OP" for use, _ in uses)
        imported = [(name, sys.modules.get(name)) for use, name in sorted(uses) if use == "IMPORT_NAME"]
        self._queue += imported
        self._imports |= bool(imported)
        if vars(f) and (not in_ours or "__wrapped__" in vars(f)):
            self._objects.append((f.__name__, f))
        if not in_ours:  # a notebook's autoreload swaps the code
            for name in ("__code__", *["__defaults__"] * bool(f.__defaults__)):
                self._slot(f.__name__, f"{{0}}.{name}", f, getattr(f, name), functools.partial(setattr, f, name))
        if not in_ours and "globals" in words:
            words = {name for name in namespace if not name.startswith("__")}
        elif not in_ours:
            words = {name for use, name in uses if use.endswith(("_GLOBAL", "LOAD_NAME"))}  # and not `self.name`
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
        if in_ours and (callable(value) or isinstance(value, (ModuleType, property))):
            self._queue.append((label, value))
        else:
            self._slot(label, place, holder, value, store)

    def _attributes(self, label: str, holder: Any) -> None:
        is_instance = not isinstance(holder, (type, ModuleType))
        kinds = _bases(type(holder) if is_instance else holder)
        is_known_to_ours = any(is_ours(package_of(kind)) for kind in kinds)
        names = self._names | self._names_in_ours if is_known_to_ours else self._names
        found = dict(getattr(holder, "__dict__", {}))
        is_users = not (is_instance or is_ours(package_of(holder)) or is_library(package_of(holder)))
        reads_any = is_users and not self._names.isdisjoint(_READS_ANY_ATTRIBUTE)
        for kind in kinds if is_instance else ():
            slots = (name for name, x in vars(kind).items() if inspect.ismemberdescriptor(x))
            found |= {name: getattr(holder, name) for name in slots if hasattr(holder, name)}
        for name, value in found.items():
            if name.startswith("__") and name.endswith("__"):  # operators are called without being named
                is_read = isinstance(value, FunctionType) and name not in _NOT_IN_A_STEP
            else:
                is_read = name in names or (self._is_read_unnamed(holder, value) if is_instance else reads_any)
            if not (is_read and self._is_new((id(holder), name), holder)):
                continue
            quoted = ascii(name).replace("{", "{{").replace("}", "}}")
            place = f"{{0}}.{name}" if name.isidentifier() and not iskeyword(name) else f"getattr({{0}}, {quoted})"
            if is_instance:
                self._slot(f"{label}.{name}", place, holder, value, functools.partial(object.__setattr__, holder, name))
            else:
                place = f"{{0}}.__dict__[{quoted}]"  # as stored, whatever a descriptor would make of it
                store = functools.partial(setattr, holder, name)
                self._member(f"{label}.{name}", place, holder, value, store, is_ours(package_of(holder)))

    def _is_read_unnamed(self, holder: Any, value: Any) -> bool:
        if _in_library(type(holder).__module__) and not isinstance(holder, SimpleNamespace):  # as a sparse matrix does
            return home_of(type(holder).__module__) in PURE
        return _is_structure(value) or not self._names.isdisjoint(_READS_ANY_ATTRIBUTE)
