"""`type(x) is np.ndarray` is the one type test that a Tensor can't answer as an array would. Inside `adapt` it can."""

import functools
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from autograd.engine.bytecode import compares_types, words
from autograd.engine.dispatch import Function
from autograd.engine.frames import is_library, is_ours, package_of
from autograd.transforms.adapt import adapt

_answers: dict[
    int, tuple[CodeType | type, bool]
] = {}  # by the id of some code or a class: it, kept alive, and its answer
_UNASSIGNED = CellType()


def adapted_if_need_be(f: Function) -> Function:
    return adapt(f) if _leads_to_a_test(f) else f


def _leads_to_a_test(x: Any, depth: int = 3) -> bool:
    """Whether a function or a class of the user's has such a test, or anything that it names or closes over does."""
    kind = type(x)
    if kind is MethodType or kind is functools.partial:
        return _leads_to_a_test(x.__self__ if kind is MethodType else x.func)
    key = x.__code__ if kind is FunctionType else x if kind is type else kind
    if id(key) not in _answers:
        _answers[id(key)] = key, False  # for now, since it may name itself
        _answers[id(key)] = key, _in_function(x) if kind is FunctionType else _in_class(key)
    for cell in (kind is FunctionType and depth and x.__closure__) or ():
        if cell != _UNASSIGNED and _leads_to_a_test(cell.cell_contents, depth - 1):
            return True
    return _answers[id(key)][1]


def _is_users(x: object) -> bool:
    return not (is_library(package_of(x)) or is_ours(package_of(x)))


def _in_function(f: FunctionType) -> bool:
    if not _is_users(f.__globals__.get("__name__")):
        return False
    names = words(f.__code__)
    named = [*map(f.__globals__.get, names)]
    named += [vars(x).get(name) for x in named if type(x) is ModuleType and _is_users(x) for name in names]
    return compares_types(f.__code__) or any(map(_leads_to_a_test, named))


def _in_class(kind: type) -> bool:
    return any(_leads_to_a_test(x) for base in kind.__mro__ if _is_users(base) for x in vars(base).values())
