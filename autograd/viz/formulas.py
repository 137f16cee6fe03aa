"""Formulas, found by tracing the real rule and writing down each op that it calls."""

import operator
import re
import string
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from autograd.engine.bundles import OneOf
from autograd.engine.conjugates import conj
from autograd.engine.dispatch import Function
from autograd.engine.modes import no_grad, run_with
from autograd.graph import Array, Options
from autograd.ops.indexing import AddedAt, ZeroedAt, assign
from autograd.program.notation import ATOM, SIGN, WORDS, Expression, Notation, numpy_name
from autograd.program.program import Instruction, Var
from autograd.program.tracer import Tracer
from autograd.tensor import ORDINARY, Primitive, Tensor, interpreter

OPPOSITES: dict[object, np.ufunc] = {
    np.less: np.greater_equal,
    np.less_equal: np.greater,
    np.greater: np.less_equal,
    np.greater_equal: np.less,
}
DIVISOR_GUARDS = np.inf, 1e-12  # what rules put in place of a divisor of 0
LETTERS = "ijkl" + string.ascii_letters.replace("ijkl", "")
MOST_ARGUMENTS = 6
LONGEST = 300  # characters; a longer formula explains nothing


class Formula(NamedTuple):
    text: str
    names: frozenset[str] = frozenset()  # of the values that it mentions


class Named(NamedTuple):
    """An operand that a formula should mention by name."""

    name: str
    value: Array = None


class Mathematics(Notation):
    """Writes ops as a person would: with symbols, and each operand in place of its name."""

    def __init__(self, tracer: Tracer | None = None) -> None:
        self.tracer = tracer
        self.makers = {step.out: step for step in tracer.program.instructions} if tracer else {}
        self.mentioned: set[str] = set()

    def formula(self, x: object) -> Formula:
        self.mentioned = set()
        return Formula(self.operand(x).text, frozenset(self.mentioned))

    def operand(self, x: Array) -> Expression:
        if isinstance(x, Tensor) and self.tracer:
            x = self.tracer.var(x)
        if isinstance(x, Var) and x in self.makers:
            written = self._simplest(self.makers[x])
            if len(written.text) > LONGEST:
                raise ValueError("too long to read")
            return written
        if isinstance(x, Named) or (isinstance(x, Var) and x.source == "argument"):
            self.mentioned.add(x.name)
            return Expression(x.name, WORDS if re.search(r"[-+*/@<>=&|~ ]", x.name) else ATOM)
        if isinstance(x, ZeroedAt):
            return self.written(assign, [x.values, 0, *x.index], {})
        if isinstance(x, AddedAt | OneOf):
            index = self.subscript(x.index if isinstance(x, AddedAt) else [x.index])
            return Expression(f"{self.operand(x.values).text} added at [{index}], 0 elsewhere", WORDS)
        return literal(x.value if isinstance(x, Var) else x)

    def function(self, op: Primitive) -> str:
        return numpy_name(op) or op.name

    def listed(self, args: Iterable[object]) -> str:
        texts = [self.operand(x).text for x in args]
        return ", ".join(texts if len(texts) <= MOST_ARGUMENTS else [*texts[:3], "…", texts[-1]])

    def written(self, op: Primitive, args: Sequence[Array], kwargs: Options) -> Expression:
        if op.like is np.einsum:
            letters = dict(zip(dict.fromkeys(kwargs["left"] + kwargs["right"]), LETTERS, strict=False))
            left, right, kept = ("".join(map(letters.__getitem__, kwargs[key])) for key in ("left", "right", "kept"))
            return Expression(f"einsum('{left},{right}->{kept}', {self.listed(args)})")
        if op.like is operator.setitem:
            target, values = map(self.operand, args[:2])
            where = self.subscript(args[2:])
            return values if where == "..." else Expression(f"{target.text} with [{where}] set to {values.text}", WORDS)
        if op.like is np.dot and isinstance(args[1], Var) and _is_column_of_ones(args[1]):
            return Expression(f"sum({self.operand(args[0]).text}, axis=-1, keepdims=True)")
        shown = {key: x for key, x in kwargs.items() if (x is not None and x is not False) or op.like is np.transpose}
        hidden = ["…"] * (not op.rules and not op.is_ufunc)  # its other arguments are out of sight
        return self.with_symbol(op, args) or self.as_call(op, args, shown, *hidden)

    def _simplest(self, step: Instruction) -> Expression:
        """Leave out what changes nothing here, such as a rule's care for NaNs when there are none."""
        like, args = step.like, step.args
        values = [x.value if isinstance(x, Var) else x for x in args]
        inner = self.makers.get(args[-1]) if isinstance(args[-1], Var) else None
        if (
            like is np.invert
            and inner
            and inner.like in OPPOSITES
            and not any(np.isnan(x.value).any() for x in inner.reads)
        ):
            return self.written(Primitive(OPPOSITES[inner.like]), inner.args, {})
        if like is np.conjugate and inner and inner.like is np.conjugate:
            return self.operand(inner.args[0])
        is_guarded = like is np.where and type(args[1]) is float and args[1] in DIVISOR_GUARDS
        if is_guarded and not values[0].any() and np.shape(values[2]) == step.out.shape:
            return self.operand(args[2])
        is_idle = (
            like is np.copy
            or (like is np.astype and step.out.dtype.kind in "fc")
            or (like is np.reshape and step.out.shape == np.shape(values[0]))
            or (like is np.bitwise_or and inner and inner.like is np.isnan and not values[1].any())
        )
        return self.operand(args[0]) if is_idle else self.written(step.op, args, step.kwargs)


def _is_column_of_ones(x: Var) -> bool:
    return x.source == "constant" and x.shape[1:] == (1,) and x.shape[0] > 1 and bool(np.all(x.value == 1))


def literal(x: Array) -> Expression:
    if isinstance(x, np.ndarray | np.generic):
        if x.size > 1 and x.dtype.kind == "f" and np.all(x == 1):
            return Expression(f"ones({x.shape})")
        if x.size > 4:
            return Expression(f"<array {x.shape}>")
        x = x.tolist()
    if isinstance(x, str):
        return Expression(repr(x))
    text = "..." if x is ... else f"{x:.6g}" if isinstance(x, float) else " ".join(str(x).split())
    return Expression(text, SIGN if text.startswith("-") else ATOM)


@no_grad
@np.errstate(all="ignore")
def trace(function: Function, operands: Sequence[object], kwargs: Options) -> list[Formula] | None:
    """The formula of each result of `function`, or None if it can't run on Tensors."""
    tracer = run_with(interpreter, ORDINARY, Tracer, inline=False)

    def formulas() -> list[Formula]:
        result = function(*[_argument(tracer, x) for x in operands], **kwargs)
        parts = result if isinstance(result, list | tuple) else [result]
        return list(map(Mathematics(tracer).formula, parts))

    try:
        found = tracer.run(formulas)
    except Exception:  # it ran on ndarrays, so the caller can still describe it in words
        return None
    finally:
        tracer.close()
    return None if tracer.refusal else found


def for_users_gradients(rule: Function, op: Primitive) -> Function:
    """A sweep carries the conjugates of the complex gradients that pictures show."""

    def flipped(x: Array) -> Array:
        if isinstance(x, AddedAt | OneOf):
            x.values = flipped(x.values)
        if isinstance(x, list | tuple):
            return [*map(flipped, x)]
        return conj(x) if isinstance(x, Tensor | np.ndarray) else x.conjugate() if isinstance(x, complex) else x

    def shown(g: Array, *values: Array, **options: object) -> Array:
        plain = flipped(rule(flipped(g), *values, **options))
        short = rule(g, *map(flipped, values), **options)  # the same, unless the rule itself mentions i
        if not (isinstance(short, Tensor) and (op.is_ufunc or op.moves or op.like in (np.matmul, np.dot, np.einsum))):
            return plain
        return short if np.allclose(short.storage.read(), plain.storage.read(), 1e-6, 0, True) else plain

    return shown


def _argument(tracer: Tracer, x: object) -> object:
    if not isinstance(x, Named):
        return x
    if isinstance(x.value, tuple):
        return tuple(_argument(tracer, Named(f"{x.name}[{i}]", part)) for i, part in enumerate(x.value))
    tensor = tracer.argument(np.asarray(x.value))
    tracer.var(tensor).name = x.name
    return tensor
