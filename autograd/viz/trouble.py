"""Where the first NaN or inf of a pass arose. The others mostly only inherit it."""

from typing import NamedTuple

import numpy as np

from autograd.viz.colours import FIRST, MUTED
from autograd.viz.faults import is_bad, not_finite
from autograd.viz.numerals import place_of_largest
from autograd.viz.values import Step, Value


class Trouble(NamedTuple):
    value: Value  # the value itself or, if it arose on the way back, the one whose gradient it went into
    step: Step | None  # None if it arose in the forward pass
    word: str  # "NaN", "inf" or "-inf"
    message: str
    is_harmless: bool = False

    @property
    def colour(self) -> str:
        return MUTED if self.is_harmless else FIRST

    @property
    def source(self) -> Value:
        """The value whose op, or whose op's rule, gave it."""
        return self.step.source if self.step else self.value

    def is_at(self, step: Step) -> bool:
        return step is self.step if self.step else step.source is self.value


def _trail(starts: list[Value]) -> set[Value]:
    """The values that are not finite, and lead to one of these by way of others that are not."""
    found, waiting = set(), [*starts]
    while waiting:
        if (value := waiting.pop()) not in found and is_bad(value.data):
            found.add(value)
            waiting += value.inputs.values()
    return found


def first_trouble(values: list[Value], steps: list[Step]) -> Trouble | None:
    """One that reaches the loss or a gradient comes before one that does no harm, such as a mask of -inf."""
    is_spoiled = {value: is_bad(value.gradient) for value in values}
    step = next((step for step in steps if is_spoiled[step.target] and is_bad(step.outgoing)), None)
    trail = _trail(values[:1]) or (step and _trail([step.source, *step.source.inputs.values()]))
    if step and not trail:
        word, where = _first_element(step.outgoing)
        return Trouble(step.target, step, word, f"The first {word} arises at step {step.number}{where}: {step.rule}")
    suspects = trail or [value for value in values if is_bad(value.data)]
    if not suspects:
        return None
    value = min(suspects, key=lambda value: value.number)
    word, where = _first_element(value.data)
    how = "arises in the forward pass" if value.op else "is there from the start"
    harmless = "" if trail else ". It reaches neither the result nor a gradient."
    return Trouble(value, None, word, f"The first {word} {how}{where}: {value.definition}{harmless}", not trail)


def _first_element(array: np.ndarray) -> tuple[str, str]:
    place = place_of_largest(not_finite(array))
    word = "NaN" if np.isnan(array[place]) else "-inf" if array[place].real < 0 else "inf"
    return word, f", at {list(place)}" if place else ""
