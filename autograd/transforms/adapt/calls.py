"""What a call turns into: our substitute, the same Python function rewritten, or a guard round compiled code."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections import deque
from collections.abc import Hashable
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    WrapperDescriptorType,
)
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autograd.engine import frames, runs
from autograd.engine.blocks import Block
from autograd.engine.dispatch import FUNCTIONS, Function, describe, find
from autograd.engine.observers import is_ordinary
from autograd.engine.trees import Tree, leaves, tree_map
from autograd.engine.views import is_scalar
from autograd.engine.wrappers import Wrapper
from autograd.graph import Array, Node
from autograd.ops.arguments import as_array, holds_tensor
from autograd.ops.constants import needs_gradient
from autograd.ops.elementwise import missing_rule
from autograd.tensor import Primitive, Tensor
from autograd.transforms.adapt import scalars  # noqa: F401  (it fills the table)
from autograd.transforms.adapt.buffers import is_idle, settle
from autograd.transforms.adapt.rewriting import rewritten
from autograd.transforms.adapt.substitutes import SUBSTITUTES, fillable

__relays__ = True  # what is called from here, the user called
NUMPY_FUNCTIONS = np.ufunc, type(np.sum)
# Their first argument is a list of arrays, and not one array.
JOINING = {np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.linalg.multi_dot, np.block}
HARMLESS = MethodDescriptorType, WrapperDescriptorType, MethodWrapperType, operator.itemgetter, operator.attrgetter
PLAIN = frozenset({Tensor, np.ndarray, float, int})
TAKING_A_FUNCTION = map, filter, functools.reduce, itertools.starmap

_known: dict[int, tuple[object, Function]] = {}  # by id: a function, kept alive, and what to call in its place


def substitute(table: dict) -> None:
    _known.update({id(f): (f, ours) for f, ours in table.items()})


class Adapted(Wrapper):
    def __call__(self, *args: object, **kwargs: object) -> Tree:
        outermost = run = runs.Run(-1, has_plain_inputs=True)
        run.is_adapted = True
        while outermost.outer:
            outermost = outermost.outer
        outermost.at_end = settle
        settle(_has_been_swept)
        result = run.call(lambda: callee(self.__wrapped__)(*args, **kwargs))
        if run.has_buffers and not any(isinstance(x, Tensor) and not x._stands_in for x in leaves((args, kwargs))):
            result = _without_constant_tensors(result)
        if outermost is run:
            settle(_has_been_swept)
        return result


def _has_been_swept(node: Node) -> bool:
    return not node.notes.get("retained", True)


def _without_constant_tensors(x: Tree) -> Tree:
    """Plain arrays went in, so plain arrays come out."""
    if isinstance(x, Tensor):
        return x if x.requires_grad else x.numpy()[()] if is_scalar(x) else x.numpy()
    if isinstance(x, dict):  # in place, to keep a subclass such as SciPy's results
        x.update({key: _without_constant_tensors(value) for key, value in x.items()})
        return x
    return tree_map(_without_constant_tensors, x) if any(isinstance(leaf, Tensor) for leaf in leaves(x)) else x


def callee(f: Array) -> Function:
    """What adapted code calls in place of `f`."""
    if known := _known.get(id(f)):
        return known[1]
    kind = type(f)
    if kind is FunctionType:
        return _python_function(f)
    if kind is MethodType:
        if isinstance(f.__self__, Tensor) and id(f.__func__) not in _known:
            return f
        return MethodType(callee(f.__func__), f.__self__)
    if kind in NUMPY_FUNCTIONS:
        return _known.setdefault(id(f), (f, _numpy_function(f)))[1]
    if kind is BuiltinFunctionType:
        return _built_in(f)
    if kind is functools.partial:
        return functools.partial(callee(f.func), *f.args, **f.keywords)
    if isinstance(f, Wrapper):
        return callee(f.__wrapped__) if kind is Adapted else kind(Adapted(f.__wrapped__), *f.options)
    if type(method := getattr(kind, "__call__", None)) is FunctionType:  # noqa: B004  (the method itself is needed)
        return MethodType(callee(method), f)
    if isinstance(f, type):
        return _constructor(f)
    if hasattr(f, "cache_info"):  # a cache would bring back another call's graph
        return lambda *args, **kwargs: (callee(f.__wrapped__) if holds_tensor(args) else f)(*args, **kwargs)
    return f if isinstance(f, HARMLESS) or not callable(f) else _compiled(f)


def _is_pythons(x: object) -> bool:
    return frames.package_of(x) in sys.stdlib_module_names


def _is_inert(x: object, depth: int = 4) -> bool:
    """Whether `x` surely leads to no Tensor that matters."""
    if isinstance(x, Tensor):
        return is_idle(x)
    if x is None or isinstance(x, int | float | complex | str | slice | range | type):
        return True
    if isinstance(x, list | tuple | dict):
        return all(_is_inert(item, depth) for item in (x.values() if isinstance(x, dict) else x))
    package = frames.package_of(type(x))
    if package in ("numpy", "pandas") or callable(x):
        return not callable(x)
    return bool(depth) and frames.is_library(package) and hasattr(x, "__dict__") and _is_inert(vars(x), depth - 1)


def _on_plain_arrays(f: Function, args: tuple, kwargs: dict) -> Array:
    """Call `f` with the own memory of each Tensor, since it may write to that."""

    def plain(x: Array) -> Array:
        return x if not isinstance(x, Tensor) else x.data[()] if is_scalar(x) else x.data

    def each(x: Tree) -> Tree:
        return tree_map(plain, x) if holds_tensor(x) else x

    return f(*map(each, args), **{key: each(x) for key, x in kwargs.items()})


def _python_function(f: FunctionType) -> Function:
    package = frames.package_of(f.__globals__.get("__name__"))
    if frames.is_ours(package) and f.__code__.co_filename == f.__globals__.get("__file__"):
        return _ours(f)
    if not frames.is_library(package):
        return _rewritten(f)
    calls_the_users_code = hasattr(f, "__wrapped__") or f.__name__ in ("replace", "_replace")
    if package in sys.stdlib_module_names and not calls_the_users_code:
        return f

    def call(*args: Array, **kwargs: Array) -> Array:
        is_inert = not f.__closure__ and all(map(_is_inert, (*kwargs.values(), *reversed(args))))
        if is_inert:  # so a library's tables and caches stay plain
            return _on_plain_arrays(f, args, kwargs)
        return (_our_version(f, args, kwargs) or _rewritten(f))(*args, **kwargs)

    return call


def _our_version(f: Function, args: tuple, kwargs: dict) -> Function | None:
    """For a call with Tensors of a function that never hands over to them, but which is in the table."""
    if not ((f in FUNCTIONS or find(f)) and (tensors := [x for x in leaves((args, kwargs)) if isinstance(x, Tensor)])):
        return None
    if all(map(is_idle, tensors)):
        return lambda *args, **kwargs: _on_plain_arrays(f, args, kwargs)

    def plain(x: Array) -> Array:  # SciPy takes no notice of pandas' labels
        return x.to_numpy() if hasattr(type(x), "to_numpy") else joined(x) if type(x) is list else x

    return lambda *args, **kwargs: Tensor.__array_function__(
        plain(tensors[0]), f, (), tuple(map(plain, args)), {key: plain(x) for key, x in kwargs.items()}
    )


def _rewritten(f: FunctionType) -> Function:
    if (twin := rewritten(f)) is None and (run := runs.run.get()) and not f.__name__.startswith("__"):
        run.unread = f.__qualname__
    return twin or f


def _ours(f: FunctionType) -> Function:
    """Our own code needs no adapting, but the user's layers and functions that it calls do."""
    if f is Block.__call__ or f.__name__ == "forward":
        return _rewritten(f)
    if inner := getattr(f, "__wrapped__", None):  # such as grad(inner)
        cells = [CellType(Adapted(inner)) if cell.cell_contents is inner else cell for cell in f.__closure__ or ()]
        twin = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, tuple(cells))
        twin.__kwdefaults__ = f.__kwdefaults__
        return twin
    if f.__code__.co_varnames[:1] == ("f",):  # such as vjp(f, x)
        return lambda inner, *args, **kwargs: f(Adapted(inner), *args, **kwargs)
    return f


def joined(x: object) -> Array:
    """A list that holds Tensors, as one Tensor."""
    items = list(x) if type(x) is deque else x
    return as_array(items) if isinstance(items, list | tuple) and holds_tensor(items) else x


def _with_lists_joined(args: tuple, kwargs: dict, skip: int = 0) -> tuple[tuple, dict]:
    given = {key: x if key == "out" else joined(x) for key, x in kwargs.items() if x is not np._NoValue}  # type: ignore[attr-defined]
    return (*args[:skip], *map(joined, args[skip:])), given


def _numpy_function(f: Array) -> Function:
    source = getattr(f, "__wrapped__", None)
    if type(f) is np.ufunc and f.nout == 1 and not (f in FUNCTIONS or find(f)):
        # It may only make a p-value that nobody uses. So refuse later, if a gradient does come this way.
        op = Primitive(f, *[missing_rule(describe(f))] * f.nin)
        return lambda *args, **kwargs: f(*args, **kwargs) if kwargs else op(*args)

    def call(*args: Array, **kwargs: Array) -> Array:
        if f in JOINING and args and f is not np.block and type(args[0]) in (list, tuple):
            args = _with_lists_joined(args[0], {})[0], *args[1:]
        if kwargs or not PLAIN.issuperset(map(type, args)):
            args, kwargs = _with_lists_joined(args, kwargs, skip=(f in JOINING) + 2 * (f is np.select))
        if f in FUNCTIONS or find(f) or type(source) is not FunctionType:
            return f(*args, **kwargs)
        # We have no rule, but NumPy's own Python may be made of functions that do.
        is_traced = not is_ordinary() and holds_tensor(args)
        is_needed = is_traced or any(map(callable, leaves(args))) or needs_gradient((args, kwargs))
        return (_rewritten(source) if is_needed else _compiled(f))(*args, **kwargs)

    return call


def _built_in(f: Array) -> Function:
    owner = f.__self__
    if type(owner) is np.ufunc:
        return lambda *args, **kwargs: f(*_with_lists_joined(args, {})[0], **kwargs)
    if type(owner) is np.ndarray or isinstance(owner, np.generic):
        if f.__name__ == "copy":
            return lambda *args, **kwargs: fillable(f(*args, **kwargs))
        if f.__name__ not in ("dot", "clip", "searchsorted"):
            return f
        ours = callee(getattr(np, f.__name__))
        return lambda *args, **kwargs: ours(owner, *args, **kwargs) if holds_tensor(args) else f(*args, **kwargs)
    return f if _is_pythons(f if f.__module__ else owner if isinstance(owner, type) else type(owner)) else _compiled(f)


def _constructor(kind: Array) -> Function:
    if (_is_pythons(kind) and kind.__module__ != "types") or frames.is_ours(frames.package_of(kind)):
        return kind
    if FunctionType not in (type(kind.__new__), type(kind.__init__)):
        is_bare = kind.__init__ is object.__init__ and kind.__new__ is object.__new__
        return kind if is_bare or issubclass(kind, dict | list | tuple | BaseException) else _compiled(kind)

    def construct(*args: object, **kwargs: object) -> object:
        # An object may keep a new array in order to fill it later. A sparse matrix or a DataFrame only converts it.
        may_keep = holds_tensor(args) and not (hasattr(kind, "nnz") or hasattr(kind, "iloc"))
        if frames.is_library(frames.package_of(kind)) and not may_keep and _is_inert((args, kwargs)):
            return _on_plain_arrays(kind, args, kwargs)
        new = callee(kind.__new__)(kind, *args, **kwargs)
        if isinstance(new, kind):
            _initialise(new, args, kwargs)
        return new

    return construct


def _initialise(new: Array, args: tuple, kwargs: dict) -> None:
    init = type(new).__init__
    names = init.__code__.co_names if type(init) is FunctionType else ()
    if "__post_init__" not in names or rewritten(init) or type(new).__post_init__.__code__.co_argcount > 1:
        callee(init)(new, *args, **kwargs)
        return
    # A dataclass's __init__ has no source. So have it call something harmless, and call __post_init__ ourselves.
    code = init.__code__.replace(co_names=tuple("__sizeof__" if x == "__post_init__" else x for x in names))
    fields = FunctionType(code, init.__globals__, None, init.__defaults__, init.__closure__)
    fields.__kwdefaults__ = init.__kwdefaults__
    fields(new, *args, **kwargs)
    callee(new.__post_init__)()


def _compiled(f: Array) -> Function:
    def refuse() -> TypeError:
        name = describe(f) if hasattr(f, "__name__") else repr(f)
        fix = "Write it in NumPy, or give it a rule with autograd.primitive(forward, rule)."
        return TypeError(f"{name} is compiled code, which adapt can't see into. {fix}")

    def call(*args: Array, **kwargs: Array) -> Array:
        if isinstance(cast(object, f), Hashable) and (ours := _our_version(f, args, kwargs)):
            return ours(*args, **kwargs)
        if needs_gradient((args, kwargs)):
            raise runs.refusal(refuse())
        run = runs.run.get()
        try:
            return _on_plain_arrays(f, args, kwargs)
        except Exception as error:
            if not (run and run.refusal):
                raise
            run.refusal = refuse()  # a function that it called gave it a Tensor
            raise run.refusal from error

    return call


def _taking_a_function(f: Function) -> Function:
    return lambda function, *args, **kwargs: f(function and callee(function), *args, **kwargs)


substitute(SUBSTITUTES | {as_strided: _compiled(as_strided)} | {f: _taking_a_function(f) for f in TAKING_A_FUNCTION})
