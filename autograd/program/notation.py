"""Writing an op down as a Python expression. Generated code and the formulas of `explain` both come from here."""

import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from autograd.engine.bundles import pick
from autograd.graph import Options
from autograd.tensor import Primitive

# How tightly an expression binds, as in Python.
WORDS, COMPARISON, OR, AND, SUM, PRODUCT, SIGN, POWER, ATOM = range(9)

INFIX: dict[object, tuple[str, int]] = {
    np.add: ("+", SUM),
    np.subtract: ("-", SUM),
    np.multiply: ("*", PRODUCT),
    np.divide: ("/", PRODUCT),
    np.matmul: ("@", PRODUCT),
    np.dot: ("@", PRODUCT),
    np.bitwise_and: ("&", AND),
    np.bitwise_or: ("|", OR),
    np.equal: ("==", COMPARISON),
    np.not_equal: ("!=", COMPARISON),
    np.less: ("<", COMPARISON),
    np.less_equal: ("<=", COMPARISON),
    np.greater: (">", COMPARISON),
    np.greater_equal: (">=", COMPARISON),
}
PREFIX: dict[object, str] = {np.negative: "-", np.invert: "~"}


class Expression(NamedTuple):
    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        """The text, in brackets if it binds less tightly than this."""
        return self.text if self.binding >= binding else f"({self.text})"


class Notation:
    """Spells ops. A subclass says how to spell what they are applied to, and the functions that have no symbol."""

    def operand(self, x: object) -> Expression:
        raise NotImplementedError

    def function(self, op: Primitive) -> str:
        raise NotImplementedError

    def listed(self, args: Iterable[object]) -> str:
        return ", ".join(self.operand(x).text for x in args)

    def with_symbol(self, op: Primitive, args: Sequence[object]) -> Expression | None:
        """As `a * b` or `-a`, if the op has a symbol."""
        if op.like in INFIX:
            (sign, binding), (a, b) = INFIX[op.like], map(self.operand, args)
            left = a.within(binding + (binding == COMPARISON or sign == "@"))
            return Expression(f"{left} {sign} {b.within(binding + 1)}", binding)
        if op.like in PREFIX:
            return Expression(PREFIX[op.like] + self.operand(args[0]).within(POWER), SIGN)
        if op.like in (np.power, np.square):
            base, exponent = self.operand(args[0]), self.operand(args[1] if args[1:] else 2)
            return Expression(f"{base.within(ATOM)}**{exponent.within(ATOM)}", POWER)
        return None

    def as_call(self, op: Primitive, args: Sequence[object], options: Options, *extra: str) -> Expression:
        """As a call, a method or a subscript. `extra` is added to a call's arguments."""
        like, first = op.like, self.operand(args[0]).within(ATOM) if args else ""
        if like is operator.getitem or op is pick:
            return Expression(f"{first}[{self.subscript([options['index']] if op is pick else args[1:])}]")
        if like is np.transpose and (axes := options["axes"]) is None:
            return Expression(f"{first}.T")
        if like is np.transpose and axes == (*range(len(axes) - 2), len(axes) - 1, len(axes) - 2):
            return Expression(f"{first}.mT")
        if like in (np.transpose, np.reshape, np.astype, np.copy):
            return Expression(f"{first}.{like.__name__}({self.listed(options.values())})")  # type: ignore[attr-defined]
        given = f"[{self.listed(args)}]" if like in (np.concatenate, np.stack) else self.listed(args)
        keywords = [f"{key}=" * (like is not np.broadcast_to) + self.operand(x).text for key, x in options.items()]
        return Expression(f"{self.function(op)}({', '.join([given, *keywords, *extra])})")

    def subscript(self, index: Sequence[object]) -> str:
        return ", ".join(self._slice(x) if type(x) is slice else self.operand(x).text for x in index) or "()"

    def _slice(self, part: slice) -> str:
        return ":".join("" if x is None else str(x) for x in (part.start, part.stop, part.step)).removesuffix(":")


def numpy_name(op: Primitive) -> str | None:
    """What NumPy calls the function that an op computes, if it has one that takes the op's own arguments."""
    name = getattr(op.like, "__name__", "")
    return name if getattr(np, name, None) is op.like and op.like is not np.einsum else None
