"""Formulas, found by running the real rule on Tensors and writing down each op that it calls."""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.graph import no_grad, switch
from autograd.ops.indexing import At, Except
from autograd.tensor import Primitive, Tensor, wrap

# How tightly an expression binds, as in Python.
WORDS, COMPARISON, OR, AND, SUM, PRODUCT, SIGN, POWER, ATOM = range(9)

INFIX = {
    "add": ("+", SUM),
    "subtract": ("-", SUM),
    "multiply": ("*", PRODUCT),
    "divide": ("/", PRODUCT),
    "matmul": ("@", PRODUCT),
    "dot": ("@", PRODUCT),
    "bitwise_and": ("&", AND),
    "bitwise_or": ("|", OR),
    "equal": ("==", COMPARISON),
    "not_equal": ("!=", COMPARISON),
    "less": ("<", COMPARISON),
    "less_equal": ("<=", COMPARISON),
    "greater": (">", COMPARISON),
    "greater_equal": (">=", COMPARISON),
}
OPPOSITES = {"less": "greater_equal", "less_equal": "greater", "greater": "less_equal", "greater_equal": "less"}
GUARDS = "inf", "1e-12"  # what rules put in place of a divisor of 0
PREFIX = {"negative": "-", "invert": "~"}
LETTERS = "ijkl" + string.ascii_letters.replace("ijkl", "")
MOST_ARGUMENTS = 6
LONGEST = 300  # characters; a longer formula explains nothing


class Formula(NamedTuple):
    text: str
    binding: int = ATOM
    names: frozenset[str] = frozenset()  # of the values that it mentions

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def symbol(name: str) -> Formula:
    reads_as_arithmetic = re.search(r"[-+*/@<>=&|~ ]", name)
    return Formula(name, WORDS if reads_as_arithmetic else ATOM, frozenset([name]))


def literal(x: Any) -> Formula:
    if isinstance(x, np.ndarray | np.generic):
        if x.size > 1 and x.dtype.kind == "f" and np.all(x == 1):
            return Formula(f"ones({x.shape})")
        if x.size > 4:
            return Formula(f"<array {x.shape}>")
        x = x.tolist()
    if isinstance(x, slice):
        bounds = (x.start, x.stop) if x.step is None else (x.start, x.stop, x.step)
        return Formula(":".join("" if bound is None else str(bound) for bound in bounds))
    if isinstance(x, str):
        return Formula(repr(x))
    text = "..." if x is ... else f"{x:.6g}" if isinstance(x, float) else " ".join(str(x).split())
    return Formula(text, SIGN if text.startswith("-") else ATOM)


def call(name: str, args: Sequence[Formula], kwargs: dict[str, Any]) -> Formula:
    """An op applied to `args`, as a person would write it."""
    return Formula(*_spell(name, args, kwargs), frozenset().union(*[arg.names for arg in args]))


def _spell(name: str, args: Sequence[Formula], kwargs: dict[str, Any]) -> tuple[str, int]:
    options = {key: x for key, x in kwargs.items() if x is not None and x is not False}
    match name, args:
        case "dot", [a, b] if re.fullmatch(r"ones\(\(\d+, 1\)\)", b.text):
            return f"sum({a.text}, axis=-1, keepdims=True)", ATOM
        case _, [a, b] if name in INFIX and not options:
            sign, binding = INFIX[name]
            return (
                f"{a.within(binding + (binding == COMPARISON or sign == '@'))} {sign} {b.within(binding + 1)}",
                binding,
            )
        case _, [a] if name in PREFIX:
            return PREFIX[name] + a.within(POWER), SIGN
        case "square", [a]:
            return f"{a.within(ATOM)}**2", POWER
        case "power", [a, b]:
            return f"{a.within(ATOM)}**{b.within(ATOM)}", POWER
        case "transpose", [a] if not options:
            return f"{a.within(ATOM)}.T", ATOM
        case "transpose", [a] if (axes := options["axes"]) == (*range(len(axes) - 2), len(axes) - 1, len(axes) - 2):
            return f"{a.within(ATOM)}.mT", ATOM
        case "contract", _:
            letters = dict(zip(dict.fromkeys(kwargs["left"] + kwargs["right"]), LETTERS, strict=False))
            left, right, kept = ("".join(map(letters.__getitem__, kwargs[key])) for key in ("left", "right", "kept"))
            return f"einsum('{left},{right}->{kept}', {_listed(args)})", ATOM
        case "pack", [a]:
            return f"{a.within(ATOM)}.copy()", ATOM
        case "concatenate" | "stack", _:
            args = [Formula(f"[{_listed(args)}]")]
        case "index", [a, *index]:
            return f"{a.within(ATOM)}[{_listed(index)}]", ATOM
        case "assign", [_, values, Formula(text="...")]:
            return values.text, values.binding
        case "assign", [a, values, *index]:
            return f"{a.text} with [{_listed(index)}] set to {values.text}", WORDS
    shown = [literal(x).text if key == "shape" else f"{key}={literal(x).text}" for key, x in options.items()]
    return f"{name}({', '.join([_listed(args), *shown])})", ATOM


def _listed(args: Sequence[Formula]) -> str:
    texts = [arg.text for arg in args]
    return ", ".join(texts if len(texts) <= MOST_ARGUMENTS else [*texts[:3], "…", texts[-1]])


class Scribe:
    """A tracer that computes each op as usual, and remembers a formula for the result."""

    def __init__(self) -> None:
        self.known: dict[int, tuple[np.ndarray, Formula]] = {}  # holding the array keeps its id unique
        self.opposites: dict[str, Formula] = {}  # of comparisons that met no NaN

    def tensor(self, value: Any, formula: Formula) -> Tensor:
        array = np.asarray(value).view()
        self.known[id(array)] = array, formula
        return wrap(array)

    def read(self, x: Any) -> Formula:
        if isinstance(x, Except):
            return call("assign", [self.read(x.values), literal(0), *map(self.read, x.index)], {})
        if isinstance(x, At):
            values, index = self.read(x.values), [self.read(part) for part in x.index]
            names = values.names.union(*[part.names for part in index])
            return Formula(f"{values.text} added at [{_listed(index)}], 0 elsewhere", WORDS, names)
        value = x.peek() if isinstance(x, Tensor) else x
        return self.known[id(value)][1] if id(value) in self.known else literal(value)

    def apply(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        values = [arg.peek() if isinstance(arg, Tensor) else arg for arg in args]
        with switch("tracer", None):
            out = op.forward(*values, **kwargs)
        if not any(isinstance(arg, Tensor) for arg in args):
            return out
        operands = [self.read(arg) for arg in args]
        if not op.rules and not isinstance(op.forward, np.ufunc):
            operands.append(Formula("…"))  # its other arguments are out of sight
        formula = self._simplest(op.name, operands, values, out) or call(op.name, operands, kwargs)
        if len(formula.text) > LONGEST:
            raise ValueError("too long to read")
        return self.tensor(out, formula)

    def _simplest(self, name: str, operands: list[Formula], values: list[Any], out: Any) -> Formula | None:
        """Leave out what changes nothing here, such as a rule's care for NaNs when there are none."""
        if name in OPPOSITES and not any(np.isnan(x).any() for x in values):
            self.opposites[call(name, operands, {}).text] = call(OPPOSITES[name], operands, {})
        if name == "where" and operands[1].text in GUARDS and not values[0].any() and np.shape(values[2]) == out.shape:
            return operands[2]
        is_idle = (
            name in ("copy", "pack")
            or (name == "astype" and out.dtype.kind == "f")
            or (name == "reshape" and out.shape == np.shape(values[0]))
            or (name == "bitwise_or" and operands[1].text.startswith("isnan(") and not values[1].any())
        )
        return operands[0] if is_idle else self.opposites.get(operands[0].text) if name == "invert" else None

    def touch(self, tensor: Tensor) -> None:
        pass

    def adopt(self, value: Any) -> Any:
        return value

    def reveal(self, tensor: Tensor, convert: Callable[[Any], Any], how: str) -> Any:
        if convert is not bool:
            raise TypeError(f"{how} hides where the numbers came from")
        return bool(tensor.peek())


def trace(
    function: Callable[..., Any], operands: Sequence[tuple[Any, Formula | None]], kwargs: dict[str, Any]
) -> list[Formula] | None:
    """The formula of each result of `function`, or None if it can't run on Tensors."""
    scribe = Scribe()
    args = [value if formula is None else scribe.tensor(value, formula) for value, formula in operands]
    try:
        with no_grad(), switch("tracer", scribe), np.errstate(all="ignore"):
            result = function(*args, **kwargs)
            return [scribe.read(x) for x in (result if isinstance(result, list | tuple) else [result])]
    except Exception:  # it ran on ndarrays, so the caller can still describe it in words
        return None
