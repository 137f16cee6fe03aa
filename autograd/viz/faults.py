"""The messages of `debug`: the op, the user's line, the element, its inputs and the usual cure."""

from typing import NamedTuple

import numpy as np

from autograd.engine.frames import Source
from autograd.graph import Array, Options
from autograd.tensor import Primitive
from autograd.viz.numerals import place_of_largest, summary

OVERFLOW = "If the numbers grew too large, lower the learning rate, standardise the inputs or clip the gradients."
ARITHMETIC = "0 * inf and inf - inf are NaN. Select with np.where(keep, x, 0) before the value enters this op."
BAD_INPUT = (
    "Mend the data (np.isfinite finds such entries, np.nan_to_num replaces them), or leave them out with "
    "np.where. If this is a parameter, an earlier update diverged: lower the learning rate."
)


class Call(NamedTuple):
    op: Primitive
    args: list[Array]
    kwargs: Options
    out: Array
    source: Source | None
    names: dict[int, str]

    def argument(self, i: int) -> str:
        return f"input {i} ({self.names[i]})" if i in self.names else f"input {i}"


def not_finite(x: Array) -> Array:
    return ~np.isfinite(x)


def is_bad(x: Array) -> bool:
    is_float = isinstance(x, float | complex) or (isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "fc")
    return is_float and not np.isfinite(x).all()


def forward_fault(call: Call, elements: Array) -> FloatingPointError:
    place = place_of_largest(elements)
    headline = f"{call.op.name} gave {_element(call.out, place)} in the forward pass"
    return _fault(headline, call, _inputs(call, place), _cure(call))


def input_fault(call: Call, i: int, elements: Array) -> FloatingPointError:
    headline = f"{call.op.name} was given {_element(call.args[i], place_of_largest(elements))} of {call.argument(i)}"
    return _fault(headline, call, _inputs(call, None), BAD_INPUT)


def backward_fault(call: Call, i: int, g: Array, sent: Array) -> FloatingPointError:
    place = place_of_largest(not_finite(sent))
    headline = f"the gradient of {call.op.name} for {call.argument(i)} is {_element(sent, place)} in the backward pass"
    at = place if np.shape(sent) == np.shape(call.out) else None
    return _fault(headline, call, [*_inputs(call, at), f"incoming gradient{_described(g, call, at)}"], _cure(call))


def _fault(headline: str, call: Call, inputs: list[str], cure: str) -> FloatingPointError:
    where = ["(To see its line, run the forward pass inside debug() too.)"]
    if call.source:
        where = [f'File "{call.source.file}", line {call.source.line}', f"  {call.source.code}"]
    return FloatingPointError("\n  ".join([f"{headline}.", *filter(str.strip, where), *inputs, f"Cure: {cure}"]))


def _cure(call: Call) -> str:
    if any(map(is_bad, call.args)) and (call.op.elementwise or not call.op.cure):
        return ARITHMETIC
    return call.op.cure or f"Check that {call.op.name} and its slope are defined at these inputs. {OVERFLOW}"


def _element(array: Array, place: tuple[int, ...]) -> str:
    return f"{np.asarray(array)[place]}" + (f" at element {list(place)}" if place else "")


def _inputs(call: Call, place: tuple[int, ...] | None) -> list[str]:
    numeric = [
        (i, x) for i, x in enumerate(call.args) if isinstance(x, int | float | complex | np.ndarray | np.generic)
    ]
    return [call.argument(i) + _described(x, call, place) for i, x in numeric[:6]]


def _described(x: Array, call: Call, place: tuple[int, ...] | None) -> str:
    x = np.asarray(x)
    if x.ndim == 0:
        return f" = {x}"
    if call.op.elementwise and place is not None:
        return f" = {np.broadcast_to(x, call.out.shape)[place]} there"
    first = f"; first {_element(x, place_of_largest(not_finite(x)))}" if is_bad(x) else ""
    return f", of shape {x.shape}: {', '.join(summary(x))}{first}"
