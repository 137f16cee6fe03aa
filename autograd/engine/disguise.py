"""Inside a transform, a function that was written for ndarrays is handed Tensors, and must not act otherwise.

So those Tensors answer type tests as the arrays and the numbers that they replace would.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from autograd.engine import frames
from autograd.engine.dispatch import F
from autograd.engine.runs import inherited, run, runs_behind, under_way
from autograd.graph import Array, Node


def is_disguised(tensor: Array) -> bool:
    """Whether the user's code, run on plain values, would have an ndarray or a number here."""
    now = run.get() or (under_way and next(runs_behind(tensor), None))
    return bool(tensor._stands_in or (now and tensor._storage.born > now.since))


@dataclass
class _Hidden:
    is_hidden: Callable[[Array], object]
    method: Callable[..., object]

    def __get__(self, tensor: Array, kind: type) -> object:
        if tensor is not None and self.is_hidden(tensor) and frames.caller_mentions(self.method.__name__):
            raise AttributeError(f"A plain value, which this Tensor stands for, has no {self.method.__name__}.")
        return self.method.__get__(tensor, kind)


def hidden_from_hasattr(is_hidden: Callable[[Array], object]) -> Callable[[F], F]:
    """For a method that some Tensors deny having, to code that asks for it by a string."""
    return lambda method: cast(Any, _Hidden(is_hidden, method))


_NUMBERS = bool, int, float, complex
_KEEPS_PYTHON = np.add, np.subtract, np.multiply, np.divide, np.negative


def is_python_number(x: Array) -> bool:
    """Whether the user's code, run on plain values, would have one of Python's own numbers here, and not NumPy's."""
    if type(x) in _NUMBERS:
        return True
    node = getattr(x, "node", None)
    if not node or x.shape or not (node.op.like in _KEEPS_PYTHON or "is python" in node.notes):
        return False
    return inherited(node, "is python", _keeps_python)


def _keeps_python(node: Node, of_parents: list[bool]) -> bool:
    others = [arg for i, arg in enumerate(node.args) if i not in node.parents]
    return node.op.like in _KEEPS_PYTHON and all(of_parents) and all(type(x) in _NUMBERS for x in others)
