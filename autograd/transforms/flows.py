"""Reading a function's source, to see whether numbers that left the graph at one spot can come back into its result.

Most are only shown, logged or compared. Whatever is not plainly so is taken to come back.
"""

import ast
import functools
import linecache
from collections.abc import Iterable

from autograd.engine.frames import Spot

_SHOWING = {"print", "debug", "info", "warning", "warn"}
_FLAT = {*"int bool len range floor ceil sign argsort argmax argmin nonzero isnan isinf isfinite allclose".split()}
_COLLECTING = {"append", "extend", "put", "write", "writerow"}
_PART_OF_AN_ARRAY = {"data", "flat", "real", "imag", "T", "loc", "iloc", "at"}  # a write to it is one to its owner
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda


@functools.lru_cache(maxsize=256)
def may_come_back(spot: Spot) -> bool:
    try:
        tree = ast.parse("".join(linecache.getlines(spot.source.file)))
    except SyntaxError:
        return True
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    ending_there = [x for x in parents if isinstance(x, ast.expr) and (x.end_lineno, x.end_col_offset) == spot.end]
    queue: list[ast.AST] = [*ending_there[-1:]]  # the innermost
    for node in queue:  # each expression that holds the numbers. The list grows on the way
        if (following := _handed_on(node, parents)) is None:
            return True
        queue += [each for each in following if each not in queue]
    return not queue


def _name_of(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _handed_on(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> list[ast.AST] | None:
    """The expressions that the value of this one goes into. None if there is no telling where it goes."""
    parent = parents[node]
    only_chooses = node in (getattr(parent, "test", None), getattr(parent, "slice", None), *getattr(parent, "ifs", ()))
    if only_chooses or isinstance(parent, ast.Compare | ast.Assert | ast.Raise):
        return []
    if isinstance(parent, ast.Call) and _name_of(parent.func) in _SHOWING | _FLAT:
        return []
    if isinstance(parent, ast.Expr):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _COLLECTING:
            return _reads_of(node.func.value, parents)
        return None
    if isinstance(parent, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.For | ast.comprehension):
        targets = parent.targets if isinstance(parent, ast.Assign) else [parent.target]
        places = [x for target in targets for x in getattr(target, "elts", [target])]
        return None if _shares_variables(_scope(node, parents)) else [x for y in places for x in _reads_of(y, parents)]
    if isinstance(parent, ast.keyword):
        return _handed_on(parent, parents)
    is_plain = isinstance(parent, ast.expr) and not isinstance(parent, ast.Lambda | ast.NamedExpr | ast.Yield)
    return [parent] if is_plain else None


def _scope(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> ast.AST:
    while node in parents and not isinstance(node, _FUNCTIONS):
        node = parents[node]
    return node


def _shares_variables(function: ast.AST) -> bool:
    return any(isinstance(x, ast.Global | ast.Nonlocal) for x in ast.walk(function))


def _assigns(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name


def _reads_of(place: ast.AST, parents: dict[ast.AST, ast.AST]) -> list[ast.AST]:
    """Wherever a function reads its own variable, or the file reads an attribute or a shared variable of that name."""
    while not isinstance(place, ast.Name | ast.Attribute) and hasattr(place, "value"):
        place = place.value  # an item stands for its container
    scope = _scope(place, parents)
    around: Iterable[ast.AST] = ast.walk(scope) if isinstance(place, ast.Name) else parents
    if isinstance(place, ast.Name) and not any(_assigns(x, place.id) for x in ast.walk(scope)):
        around = (x for x in parents if isinstance(_scope(x, parents), _FUNCTIONS))  # it is shared, or was passed in
    reads = (x for x in around if isinstance(getattr(x, "ctx", None), ast.Load))
    found = [x for x in reads if type(x) is type(place) and _name_of(x) == _name_of(place)]
    return found + _reads_of(place.value, parents) if getattr(place, "attr", "") in _PART_OF_AN_ARRAY else found  # type: ignore[attr-defined]
