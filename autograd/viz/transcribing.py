"""Formulas are found by tracing the real rule, and writing down each op that it calls."""

import math
import operator
import string
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from autograd.engine.bundles import OneOf
from autograd.engine.conjugates import conj
from autograd.engine.dispatch import Function
from autograd.engine.modes import no_grad, run_with
from autograd.graph import Array, Options
from autograd.ops.indexing import AddedAt, ZeroedAt, assign
from autograd.program.notation import ATOM, PRODUCT, SIGN, WORDS, Expression, Notation, numpy_name
from autograd.program.program import Instruction, Var
from autograd.program.tracer import Tracer
from autograd.tensor import ORDINARY, Primitive, Tensor, interpreter
from autograd.viz.formulas import Formula, Term

OPPOSITES: dict[object, np.ufunc] = {
    np.less: np.greater_equal,
    np.less_equal: np.greater,
    np.greater: np.less_equal,
    np.greater_equal: np.less,
}
DIVISOR_GUARDS = np.inf, 1e-12  # what rules put in place of a divisor of 0
FAMOUS = {math.pi: "pi", math.log(2): "log(2)", math.log(10): "log(10)", math.sqrt(2): "sqrt(2)"}
LETTERS = "ijkl" + string.ascii_letters.replace("ijkl", "")
MOST_ARGUMENTS, MOST_NUMBERS = 6, 12
LONGEST = 300  # characters; a longer formula explains nothing


class Named(NamedTuple):
    """An operand that a formula should mention by name, and the numbers that a rule is to see for it."""

    term: Term
    array: Array


class Mathematics(Notation):
    """Writes ops as a person would: with symbols, and each operand in place of its name."""

    def __init__(self, known: dict[str, Term], tracer: Tracer | None = None) -> None:
        self.known, self.tracer = known, tracer
        self.makers = {step.out: step for step in tracer.program.instructions} if tracer else {}
        self.is_code = True
        self.foreign: dict[str, None] = {}  # the functions that NumPy lacks

    def formula(self, written: Expression) -> Formula:
        """Of what has just been written. It can't be taken for code unless it is."""
        remark = f", with {' and '.join(self.foreign)} from outside NumPy" if self.foreign and self.is_code else ""
        return Formula(written.text + remark, self.known, self.is_code and not self.foreign)

    def words(self, text: str, binding: int = WORDS) -> Expression:
        self.is_code = False
        return Expression(text, binding)

    def operand(self, x: Array) -> Expression:
        if isinstance(x, Tensor) and self.tracer:
            x = self.tracer.var(x)
        if isinstance(x, Var) and x in self.makers:
            written = self._simplest(self.makers[x])
            if len(written.text) > LONGEST:
                raise ValueError("too long to read")
            return written
        if isinstance(x, Named):
            return Expression(x.term.mark)
        if isinstance(x, Var) and x.source == "argument":
            return Expression(x.name)
        if isinstance(x, ZeroedAt):
            return self.written(assign, [x.values, 0, *x.index], {})
        if isinstance(x, AddedAt | OneOf):
            index = self.subscript(x.index if isinstance(x, AddedAt) else [x.index])
            return self.words(f"{self.operand(x.values).text} added at [{index}], 0 elsewhere")
        return self.literal(x.value if isinstance(x, Var) else x)

    def literal(self, x: Array) -> Expression:
        if isinstance(x, np.ndarray) and x.ndim:
            if x.dtype.kind == "f" and (np.all(x == 1) or not x.any()):
                return Expression(f"{'ones' if x.any() else 'zeros'}({x.shape})")
            if 0 < x.size <= MOST_NUMBERS:
                return Expression(f"array({x.tolist()})")
            return self.words(f"<array {x.shape}>", ATOM)
        x = x[()] if isinstance(x, np.ndarray) else x
        if isinstance(x, float | np.floating):
            return _decimal(x)
        x = x.item() if isinstance(x, np.generic) else x
        if isinstance(x, np.dtype) or (isinstance(x, type) and issubclass(x, np.generic)):
            return Expression(np.dtype(x).name)
        if not all(
            type(part) in (bool, int, float, complex, str, type(None)) for part in (x if type(x) is tuple else [x])
        ):
            return Expression("...") if x is ... else self.words(f"<{Formula.escaped(type(x).__name__)}>", ATOM)
        text = Formula.escaped(repr(x))
        return Expression(text, SIGN if text.startswith("-") else ATOM)

    def function(self, op: Primitive) -> str:
        name = getattr(op.like, "__name__", "")
        homes = [home for home in ("linalg", "fft") if getattr(getattr(np, home), name, None) is op.like]
        if not (name := numpy_name(op) or (homes and f"{homes[0]}.{name}") or ""):
            self.foreign[name := Formula.escaped(op.name)] = None
        return name

    def listed(self, args: Iterable[object]) -> str:
        texts = [self.operand(x).text for x in args]
        return ", ".join(texts if len(texts) <= MOST_ARGUMENTS else [*texts[:3], self.words("…").text, texts[-1]])

    def written(self, op: Primitive, args: Sequence[Array], kwargs: Options) -> Expression:
        if op.like is np.einsum:
            letters = dict(zip(dict.fromkeys(kwargs["left"] + kwargs["right"]), LETTERS, strict=False))
            left, right, kept = ("".join(map(letters.__getitem__, kwargs[key])) for key in ("left", "right", "kept"))
            return Expression(f"einsum('{left},{right}->{kept}', {self.listed(args)})")
        if op.like is operator.setitem:
            target, values = map(self.operand, args[:2])
            where = self.subscript(args[2:])
            return values if where == "..." else self.words(f"{target.text} with [{where}] set to {values.text}")
        if op.like is np.dot and isinstance(args[1], Var) and _is_column_of_ones(args[1]):
            return Expression(f"sum({self.operand(args[0]).text}, axis=-1, keepdims=True)")
        shown = {key: x for key, x in kwargs.items() if (x is not None and x is not False) or op.like is np.transpose}
        self.is_code &= all(map(str.isidentifier, shown))
        is_partial = not (op.rules or op.is_ufunc or numpy_name(op))  # its other arguments are out of sight
        return self.with_symbol(op, args) or self.as_call(
            op, args, shown, *[self.words("…").text] if is_partial else []
        )

    def _simplest(self, step: Instruction) -> Expression:
        """Leave out what changes nothing here, such as a rule's care for NaNs when there are none."""
        like, args = step.like, step.args
        values = [x.value if isinstance(x, Var) else x for x in args]
        inner = self.makers.get(args[-1]) if isinstance(args[-1], Var) else None
        if like is np.invert and inner and inner.like in OPPOSITES and not _has_nan(inner):
            return self.written(Primitive(OPPOSITES[inner.like]), inner.args, {})
        if like is np.conjugate and inner and inner.like is np.conjugate:
            return self.operand(inner.args[0])
        if like is np.subtract and self._is_zero(args[0]) and np.shape(values[1]) == step.out.shape:
            return self.written(Primitive(np.negative), args[1:], {})
        summed = self.makers.get(args[0]) if isinstance(args[0], Var) else None
        if like is np.divide and summed and summed.like is np.sum and _counts_terms(args[1], summed):
            return self.written(Primitive(np.mean, like=np.mean), summed.args, summed.kwargs)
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

    def _is_zero(self, x: object) -> bool:
        """As the gradient of an output that nothing uses is, and its multiples."""
        if not isinstance(x, Var):
            return False
        if step := self.makers.get(x):
            return step.like is np.multiply and any(map(self._is_zero, step.args))
        return x.source == "constant" and not np.any(x.value)


def _counts_terms(x: object, total: Instruction) -> bool:
    return type(x) is int and x > 1 and x * total.out.value.size == total.args[0].value.size


def _has_nan(step: Instruction) -> bool:
    return any(np.isnan(x.value).any() for x in step.reads)


def _is_column_of_ones(x: Var) -> bool:
    return x.source == "constant" and x.shape[1:] == (1,) and x.shape[0] > 1 and bool(np.all(x.value == 1))


def _decimal(x: float | np.floating) -> Expression:
    """Short if that is exact: 0.25, 1 / 3 or log(2)."""
    text = f"{x:.6g}"
    if math.isfinite(x) and type(x)(text) != x:
        ratio = Fraction(float(x)).limit_denominator(1000)
        if type(x)(ratio.numerator / ratio.denominator) == x:
            return Expression(f"{ratio.numerator} / {ratio.denominator}", PRODUCT)
        text = FAMOUS.get(float(x)) or f"{x:.10g}"
    return Expression(text, SIGN if text.startswith("-") else ATOM)


def call(op: Primitive, operands: Sequence[object], kwargs: Options) -> Formula:
    """The op itself, such as `X @ W1` or `sigmoid(z)`."""
    writer = Mathematics(_known(operands))
    written = writer.written(op, operands, kwargs)
    return Formula(written.text, writer.known, writer.formula(written).is_code)


@no_grad
@np.errstate(all="ignore")
def trace(function: Function, operands: Sequence[object], kwargs: Options, inline: bool = False) -> list[Formula]:
    """The formula of each result of `function`, or none if it can't run on Tensors. `inline` opens up fused ops."""
    tracer, known = run_with(interpreter, ORDINARY, Tracer, inline=inline), _known(operands)

    def formulas() -> Iterable[Formula]:
        result = function(*[_argument(tracer, x) for x in operands], **kwargs)
        writer = Mathematics(known, tracer)
        for part in result if isinstance(result, list | tuple) else [result]:
            writer.is_code, writer.foreign = True, {}
            yield writer.formula(writer.operand(part))

    try:
        found: list[Formula] = tracer.run(list, formulas())
    except Exception:  # it ran on ndarrays, so the caller can still describe it in words
        return []
    finally:
        tracer.close()
    return [] if tracer.refusal else found


def _known(operands: Sequence[object]) -> dict[str, Term]:
    parts = (part for x in operands for part in (x if type(x) is tuple else [x]))
    return {x.term.mark: x.term for x in parts if isinstance(x, Named)}


def _argument(tracer: Tracer, x: object) -> object:
    if type(x) is tuple:
        return tuple(_argument(tracer, part) for part in x)
    if not isinstance(x, Named):
        return x
    tensor = tracer.argument(np.asarray(x.array))
    tracer.var(tensor).name = x.term.mark
    return tensor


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
