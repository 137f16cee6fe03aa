"""Compile a function again, so that `f(x)` reads `hooks.callee(f)(x)`, and likewise for operators and writes.

The new code keeps the old one's file, lines, globals and closure, so tracebacks and `global` work as before.
"""

import __future__

import ast
import contextlib
import copy
import functools
import linecache
import operator
import warnings
from importlib import import_module
from types import CodeType, FunctionType
from typing import Any

from autograd.engine.bytecode import nested

HOOKS = "\0hooks"  # a constant that stands for the module of hooks, until the code is compiled
OPERATORS = dict(
    zip(
        (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.MatMult),
        "add sub mul truediv floordiv mod pow matmul".split(),
        strict=True,
    )
)
_FUTURES = functools.reduce(operator.or_, (getattr(__future__, x).compiler_flag for x in ("annotations", "division")))

_twins: dict[int, tuple[CodeType, CodeType | None]] = {}  # by the id of some code: it, kept alive, and its new form


def rewritten(f: FunctionType) -> FunctionType | None:
    """None if its source can't be had."""
    code = f.__code__
    if id(code) not in _twins:
        _twins[id(code)] = code, _recompiled(code, f.__globals__)
    if (twin := _twins[id(code)][1]) is None or twin is code:
        return twin and f
    result = FunctionType(twin, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
    result.__kwdefaults__ = f.__kwdefaults__
    return result


def _recompiled(code: CodeType, namespace: dict) -> CodeType | None:
    def namesakes(module: CodeType) -> list[CodeType]:
        return [x for x in nested(module) if (x.co_name, x.co_firstlineno) == (code.co_name, code.co_firstlineno)]

    file, flags = code.co_filename, code.co_flags & _FUTURES
    with contextlib.suppress(SyntaxError):
        tree, whole = _parsed("".join(linecache.getlines(file, namespace)), file, flags)
        spanning = [
            x
            for x in tree.body
            if min(y.lineno for y in (x, *getattr(x, "decorator_list", ())))
            <= code.co_firstlineno
            <= (x.end_lineno or 0)
        ]
        # The file may have been edited since it was loaded. A notebook compiles each statement by itself.
        for found in namesakes(whole), namesakes(alone := _compiled(spanning, file, flags)):
            if code in found or ("@pytest_ar" in namespace and len(found) == 1):  # pytest rewrites each assert
                new = Rewriter(alone).visit(ast.Module(copy.deepcopy(spanning), [])).body
                return _with_hooks(namesakes(_compiled(new, file, flags))[found.index(code) if code in found else 0])
    return None


@functools.lru_cache(maxsize=16)
def _parsed(source: str, file: str, flags: int) -> tuple[ast.Module, CodeType]:
    with warnings.catch_warnings(action="ignore"):  # they were given when it was first compiled
        tree = ast.parse(source)
    return tree, _compiled(tree.body, file, flags)


def _compiled(statements: list[ast.stmt], file: str, flags: int) -> CodeType:
    module = ast.fix_missing_locations(ast.Module(statements, []))
    with warnings.catch_warnings(action="ignore"):
        return compile(module, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def _with_hooks(code: CodeType) -> CodeType:
    hooks = import_module(f"{__package__}.hooks")
    constants = [
        _with_hooks(x) if isinstance(x, CodeType) else hooks if type(x) is str and x == HOOKS else x
        for x in code.co_consts
    ]
    code = code.replace(co_consts=tuple(constants))
    _twins[id(code)] = code, code
    return code


def _hook(name: str, like: ast.AST, *args: Any) -> ast.Call:
    operands: list = [x if isinstance(x, ast.AST) else ast.Constant(x) for x in args]
    return ast.copy_location(ast.Call(ast.Attribute(ast.Constant(HOOKS), name, ast.Load()), operands, []), like)


def _is_public(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and not node.attr.startswith("__")  # the compiler renames the others


class Rewriter(ast.NodeTransformer):
    def __init__(self, plain: CodeType) -> None:
        """`plain` is the same statement as it is, compiled. It says which names are local."""
        self.variables = {(x.co_name, x.co_firstlineno): {*x.co_varnames, *x.co_cellvars} for x in nested(plain)}
        self.locals: set[str] = set()

    def visit_FunctionDef(self, node: Any) -> ast.AST:
        outer, line = self.locals, min(x.lineno for x in (node, *node.decorator_list))
        self.locals = self.variables.get((node.name, line), set())
        returns, node.returns = getattr(node, "returns", None), None
        self.generic_visit(node)
        self.locals, node.returns = outer, returns
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node  # annotations are left as they are, since some are read as text

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        pattern, node.pattern = node.pattern, ast.MatchAs()
        self.generic_visit(node)
        node.pattern = pattern  # it only looks like calls and attributes
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function, node.func = node.func, ast.Constant(None)
        self.generic_visit(node)
        node.func = _hook("callee", node, (self.generic_visit if _is_public(function) else self.visit)(function))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        is_read = _is_public(node) and isinstance(node.ctx, ast.Load)
        return _hook("attribute", node, node.value, node.attr) if is_read else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        return _hook("item", node, node.value, node.slice) if isinstance(node.ctx, ast.Load) else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        name = OPERATORS.get(type(node.op))
        return _hook("binary", node, name, node.left, node.right) if name else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        is_negation = isinstance(node.op, ast.USub) and not isinstance(node.operand, ast.Constant)
        return _hook("negative", node, node.operand) if is_negation else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        name = OPERATORS.get(type(node.op))
        if not (name and (_is_public(node.target) or not isinstance(node.target, ast.Attribute))):
            return self.generic_visit(node)

        def call(root: ast.List, is_variable: bool, *steps: ast.expr) -> ast.Call:
            update = _hook(
                "update", node, _hook("Place", node, root, is_variable, *steps), name, self.visit(node.value)
            )
            return _hook("latest", node, update, *root.elts) if is_variable and steps else update

        return self._write(node, node.target, call)

    def visit_Assign(self, node: ast.Assign) -> Any:
        target = node.targets[0]
        if len(node.targets) == 1 and (isinstance(target, ast.Subscript) or _is_public(target)):
            return self._write(node, target, lambda *place: _hook("store", node, self.visit(node.value), *place))
        writes: list[ast.Assign] = []

        def deferred(part: Any) -> Any:
            """Assign to a temporary first, so that each write is a statement of its own."""
            if isinstance(part, ast.Tuple | ast.List):
                return ast.Tuple([*map(deferred, part.elts)], ast.Store())
            if isinstance(part, ast.Starred):
                return ast.Starred(deferred(part.value), ast.Store())
            writes.append(ast.copy_location(ast.Assign([part], ast.Name(f".{len(writes) + 1}", ast.Load())), node))
            return ast.Name(f".{len(writes)}", ast.Store())

        targets = [*map(deferred, node.targets)]
        if not any(isinstance(write.targets[0], ast.Subscript) for write in writes):
            return self.generic_visit(node)
        forget = ast.Delete([ast.Name(f".{i + 1}", ast.Del()) for i in range(len(writes))])
        statements = [ast.Assign(targets, self.visit(node.value)), *map(self.visit, writes), forget]
        return [ast.copy_location(statement, node) for statement in statements]

    def _write(self, node: ast.stmt, target: Any, call: Any) -> ast.stmt:
        """`a.b[i] = v` becomes `a = store(v, [a], True, ("attribute", "b"), ("item", i))`, which may replace `a`."""
        steps: list[ast.expr] = []
        while isinstance(target, ast.Subscript) or _is_public(target):
            kind, key = (
                ("attribute", ast.Constant(target.attr)) if _is_public(target) else ("item", self.visit(target.slice))
            )
            steps, target = [ast.Tuple([ast.Constant(kind), key], ast.Load()), *steps], target.value
        is_variable = isinstance(target, ast.Name) and (not steps or target.id in self.locals)
        root = ast.copy_location(ast.Name(target.id, ast.Load()), target) if is_variable else self.visit(target)
        value = call(ast.List([root], ast.Load()), is_variable, *steps)
        return ast.copy_location(
            ast.Assign([ast.Name(target.id, ast.Store())], value) if is_variable else ast.Expr(value), node
        )
