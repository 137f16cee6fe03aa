"""Which of the engine's values a student means by each name."""

from collections.abc import Mapping

import numpy as np

from autograd.graph import Array
from autograd.tensor import Tensor
from autograd.viz.formulas import agree
from autograd.viz.names import LARGEST_CONTAINER
from autograd.viz.values import Value


def as_numbers(x: object) -> Array:
    try:
        array = np.asarray(x.detach() if isinstance(x, Tensor) else x)
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "fciu" else None


class Matching:
    """A Tensor is known by its node. A plain array is known by its numbers or, if no value has those, by its name."""

    def __init__(self, values: list[Value], variables: Mapping[str, object]) -> None:
        self.values, self.given = values[::-1], {key: x for key, x in variables.items() if isinstance(key, str)}
        for name, x in list(self.given.items()):
            if isinstance(x, list | tuple) and len(x) <= LARGEST_CONTAINER:
                self.given |= {f"{name}[{i}]": item for i, item in enumerate(x) if not isinstance(item, list | tuple)}
        self.engines = {x.name: x for x in values if not x.is_invented or x.name not in self.given}
        self.differing: list[Value] = []  # those for which the student has the same name, and other numbers
        self.names: dict[str, Value] = {}
        self._find_names()
        named = self.engines | self.names
        meant = {key: key[1:].removeprefix("(").removesuffix(")") for key in self.given if key[:1] == "d"}
        meant = {key: name for key, name in meant.items() if key not in named}
        self.keys = {key: named[x] for key, x in meant.items() if x in named and named[x].gradient is not None}
        self.unchecked = sorted(
            key
            for key, name in meant.items()
            if key not in self.keys and (name in named or isinstance(self.given.get(name), np.ndarray | float | Tensor))
        )

    def _find_names(self) -> None:
        by_time, options = {value.time: value for value in self.values}, {}
        for name, x in self.given.items():
            if isinstance(x, Tensor) and x.node and x.node.time in by_time and name[:1] != "_":
                self.names[name] = by_time[x.node.time]
            elif name[:1] != "_" and not (name[:1] == "d" and (name[1:] in self.given or name[1:] in self.engines)):
                is_wanted = isinstance(x, np.ndarray | Tensor) and "[" not in name
                if (is_wanted or f"d{name}" in self.given) and (array := as_numbers(x)) is not None:
                    options[name] = self._candidates(name, array)
        # Two zero biases have the same numbers. Then the student's gradient tells which is meant.
        for name, found in options.items():
            answer = as_numbers(self.given.get(f"d{name}"))
            options[name] = [x for x in found if agree(answer, x.gradient, x.noise)] or found
        for name, found in sorted(options.items(), key=lambda item: len(item[1])):
            if found:
                self.names[name] = min(found, key=lambda x: (x.gradient is None, x in self.names.values()))

    def _candidates(self, name: str, array: np.ndarray) -> list[Value]:
        shaped = [value for value in self.values if value.shape == array.shape and value.is_kept]
        alike, namesake = [value for value in shaped if agree(array, value.data)], self.engines.get(name)
        if namesake and (namesake in alike or not namesake.op):  # a parameter may have been updated since
            return [namesake]
        if alike or not (namesake or array.ndim):
            return alike
        self.differing += [namesake] if namesake else []
        parameters = [value for value in shaped if value.kind == "parameter"]
        answer = as_numbers(self.given.get(f"d{name}"))
        is_updated = [x for x in parameters if answer is not None and _is_a_step(array - x.data, answer)]
        return [namesake] if namesake else is_updated


@np.errstate(all="ignore")
def _is_a_step(change: np.ndarray, gradient: np.ndarray) -> bool:
    """Whether a parameter has moved along this gradient, as by `W -= lr * dW`."""
    lengths = np.linalg.norm(change) * np.linalg.norm(gradient)
    return change.shape == gradient.shape and change.size > 1 and abs(np.vdot(change, gradient)) > 0.9999 * lengths
