"""A formula over the arrays of a pass. It can be written out in anyone's names, run, and opened up."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from autograd.graph import Array

if TYPE_CHECKING:
    from autograd.viz.values import Value

# A template has a mark such as ǂ12 or ǂd12 in place of each name. So running one never runs a user's text.
MARK = "ǂ"
MARKS = re.compile(rf"{MARK}d?\d+")
NUMPY = {**vars(np), "fft": np.fft, "linalg": np.linalg}


class Term(NamedTuple):
    """What a name in a formula stands for: a value, or its gradient."""

    value: Value
    is_gradient: bool = False

    @property
    def mark(self) -> str:
        return f"{MARK}{'d' * self.is_gradient}{self.value.number}"

    @property
    def name(self) -> str:
        return self.value.gradient_name if self.is_gradient else self.value.name

    @property
    def array(self) -> Array:
        return self.value.gradient if self.is_gradient else self.value.data


class Formula(NamedTuple):
    template: str
    known: Mapping[str, Term]  # by mark. It may have more than the template mentions
    is_code: bool = False  # whether it runs with NumPy's names in scope. If not, it is in words

    @staticmethod
    def escaped(text: str) -> str:
        """Someone else's text, made fit for a template."""
        return text.replace(MARK, "?")

    @property
    def terms(self) -> list[Term]:
        return [self.known[mark] for mark in dict.fromkeys(MARKS.findall(self.template))]

    @property
    def text(self) -> str:
        return self.written(operator.attrgetter("name"))

    def written(self, name_of: Callable[[Term], str]) -> str:
        def spelled(match: re.Match) -> str:
            name = name_of(term := self.known[match[0]])
            needs_brackets = not term.is_gradient and match[0] != self.template and re.search(r"[-+*/@<>=&|~ ]", name)
            return f"({name})" if needs_brackets else name

        template = self.template
        for name in self.terms[0].value.shadowed if self.is_code and self.terms else ():
            template = re.sub(rf"(?<![\w.']){name}(?![\w='])", f"np.{name}", template)
        return MARKS.sub(spelled, template)

    def within(self, pattern: str) -> Formula:
        """As the `{}` of a pattern such as "sum({}, axis=0)"."""
        if self.is_code or ", with " not in self.template:
            return self._replace(template=pattern.format(self.template))
        formula, remark = self.template.split(", with ", 1)
        return self._replace(template=f"{pattern.format(formula)}, with {remark}")

    def tree(self) -> ast.expr:
        return ast.parse(self.template, mode="eval").body

    def of_tree(self, tree: ast.expr) -> Formula:
        return self._replace(template=unparse(tree))

    @np.errstate(all="ignore")
    def run(self, **instead: Array) -> Array:
        """Its result, with other arrays in place of some marks if they are given."""
        arrays = {mark: self.known[mark].array for mark in MARKS.findall(self.template) if mark not in instead}
        return np.asarray(eval(self.template, NUMPY, arrays | instead))

    def attempt(self) -> Array:
        """Its result, or None if it has none."""
        try:
            return self.run() if self.is_code else None
        except (ArithmeticError, AttributeError, IndexError, NameError, SyntaxError, TypeError, ValueError):
            return None

    def gives(self, expected: Array, noise: float = 0) -> bool:
        """Whether it is code that comes to these numbers. If the pass did not keep them all, that is taken on trust."""
        if expected is None or any(term.array is None for term in self.terms):
            return self.is_code
        return agree(self.attempt(), expected, noise)

    def opened(self, parts: Mapping[Term, Formula]) -> Formula:
        """With formulas in place of some terms."""
        trees = {mark: parts[term].tree() for mark, term in self.known.items() if term in parts}
        known = dict(self.known)
        for part in parts.values():
            known |= part.known

        class Opening(ast.NodeTransformer):
            def visit_Name(self, node: ast.Name) -> ast.expr:
                return trees.get(node.id, node)

        return Formula(unparse(Opening().visit(self.tree())), known, True)


def unparse(tree: ast.expr) -> str:
    return ast.unparse(tree).replace(" ** ", "**")


def total(formulas: list[Formula]) -> Formula:
    """The sum of some formulas that are code."""
    known = {mark: term for formula in formulas for mark, term in formula.known.items()}
    added = Formula(" + ".join(f"({formula.template})" for formula in formulas), known, True)
    return added.of_tree(added.tree())


@np.errstate(all="ignore")
def agree(a: Array, b: Array, noise: float = 0) -> bool:
    """Whether two arrays have one shape, and differ only by rounding. `noise` is what cancellation may have left."""
    if a is None or b is None or a.shape != b.shape or a.dtype.kind not in "fciub":
        return False
    eps = max([np.finfo(x.dtype).eps for x in (a, b) if x.dtype.kind in "fc"], default=0)
    largest = float(np.max(abs(b[np.isfinite(b)] + 0.0), initial=0))
    return bool(np.allclose(a, b, max(1e-6, 8 * eps), min(256 * float(eps), 0.01) * largest + noise, equal_nan=True))
