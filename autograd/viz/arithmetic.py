"""The arithmetic behind each number of a formula's result, such as `0.35 * 0.0625 + 0.29 * -0.0685`.

All share one form, with gaps. For each gap this finds the array that fills it, and the element for each number.
"""

import ast
import functools
import math
from typing import NamedTuple

import numpy as np

from autograd.graph import Array
from autograd.viz.formulas import MARK, MARKS, NUMPY, Formula, Term, unparse

MOST_TERMS = 8  # of a sum, unless it has few results. The rest are dots
MOST_GAPS = 130
MOVES = "reshape", "transpose", "broadcast_to", "T", "mT"  # they only pick elements, as a subscript does


class Gap(NamedTuple):
    term: Term | None  # None for numbers that no card has
    array: np.ndarray
    places: np.ndarray  # flat indices into it


class Arithmetic:
    """`template` has a mark for each of `gaps`. It is empty if the formula is not of a kind that can be spelled out."""

    def __init__(self, formula: Formula, size: int) -> None:
        self.formula, self.gaps = formula, list[Gap]()
        self.value = functools.cache(lambda node: formula.of_tree(node).run())
        can_run = formula.is_code and all(term.array is not None for term in formula.terms)
        tree = self._element(formula.tree(), np.arange(size)) if can_run else None
        says_something = tree and len(self.gaps) <= MOST_GAPS and any(gap.term for gap in self.gaps)
        self.template = unparse(tree) if tree and says_something else ""

    def _numbering(self, node: ast.expr) -> np.ndarray:
        """An array that holds each element's own place. Whatever moves it about shows what goes where."""
        return np.arange(self.value(node).size).reshape(self.value(node).shape)

    def _element(self, node: ast.expr, places: Array) -> ast.expr:
        """The arithmetic for these elements of the node's result."""
        name, is_constant = _name_of(node), not MARKS.search(unparse(node))
        if is_constant and not self.value(node).ndim:
            return node
        if is_constant or isinstance(node, ast.Name) or len(self.gaps) > MOST_GAPS:
            return self._gap(node, places)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            return self._product(node, places)
        if name in ("sum", "mean") and isinstance(node, ast.Call) and len(node.args) == 1:
            return self._sum(node, places, is_mean=name == "mean")
        if name in MOVES or isinstance(node, ast.Subscript):
            return self._moved(node, places)
        if isinstance(node, ast.Call) and not (name == "where" or isinstance(NUMPY.get(name), np.ufunc)):
            return self._gap(node, places)

        def operand(x: Array) -> Array:
            if isinstance(x, list):
                return [*map(operand, x)]
            if not isinstance(x, ast.expr) or x is getattr(node, "func", None):
                return x
            return self._element(x, np.broadcast_to(self._numbering(x), self.value(node).shape).flat[places])

        return type(node)(**{key: operand(x) for key, x in ast.iter_fields(node)})

    def _gap(self, node: ast.expr, places: Array) -> ast.expr:
        self.gaps.append(Gap(self.formula.known.get(getattr(node, "id", "")), self.value(node), places))
        return ast.Name(f"{MARK}{len(self.gaps) - 1}")

    def _moved(self, node: Array, places: Array) -> ast.expr:
        holder = node.func if isinstance(node, ast.Call) else node
        operand = holder.value if hasattr(holder, "value") else node.args[0]
        text = unparse(node).replace(unparse(operand), "numbering", 1)
        return self._element(
            operand, self.formula._replace(template=text).run(numbering=self._numbering(operand)).flat[places]
        )

    def _added(self, count: int, places: Array, term: Array) -> ast.expr:
        is_short = count <= MOST_TERMS or (count <= 64 and count * len(places) <= 128)
        terms = [*map(term, range(count if is_short else 3))] + [ast.Name(f"… ({count:,} terms)")] * (not is_short)
        return functools.reduce(lambda a, b: ast.BinOp(a, ast.Add(), b), terms or [ast.Constant(0)])

    def _sum(self, node: ast.Call, places: Array, is_mean: bool) -> ast.expr:
        numbering = self._numbering(node.args[0])
        axis = next((ast.literal_eval(x.value) for x in node.keywords if x.arg == "axis"), range(numbering.ndim))
        axes = np.atleast_1d(axis).tolist()
        count = math.prod(numbering.shape[k] for k in axes)
        rows = np.moveaxis(numbering, axes, range(-len(axes), 0)).reshape(self.value(node).size, count)[places]
        added = self._added(count, places, lambda k: self._element(node.args[0], rows[:, k]))
        return ast.BinOp(added, ast.Div(), ast.Constant(count)) if is_mean else added

    def _product(self, node: ast.BinOp, places: Array) -> ast.expr:
        a, b = self._numbering(node.left), self._numbering(node.right)
        a, b = np.atleast_2d(a)[..., :, None, :], (b if b.ndim > 1 else b[:, None]).mT[..., None, :, :]
        a, b = np.broadcast_arrays(a, b)  # each with an axis for the row, the column and the term

        def term(k: int) -> ast.expr:
            left = self._element(node.left, a[..., k].flat[places])
            right = self._element(node.right, b[..., k].flat[places])
            return ast.BinOp(left, ast.Mult(), right)

        return self._added(a.shape[-1], places, term)


def _name_of(node: ast.expr) -> str:
    """Of the function, the method or the attribute."""
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "attr", "") or getattr(node, "id", "")
