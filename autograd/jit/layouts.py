"""Where each array's elements lie, worked out on blank arrays that take the same views."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autograd.program.program import Instruction, Var


class Place(NamedTuple):
    owner: Var  # whose memory it is
    whole: np.ndarray  # lies as the owner does
    window: np.ndarray  # lies within `whole` as this variable does within the owner


class Layouts(dict[Var, Place]):
    def __missing__(self, var: Var) -> Place:
        if var.source == "constant":
            var.value = np.array(var.value)  # a broadcast one has gaps
        return self.settle(var, np.empty_like(var.value))

    def settle(self, var: Var, blank: np.ndarray) -> Place:
        self[var] = Place(var, blank, blank)
        return self[var]

    def look(self, var: Var, into: Var, take: Callable[[np.ndarray], np.ndarray]) -> bool:
        """Place `var` at `take(into)`, unless NumPy would have to copy."""
        owner, whole, operand = self[into]
        if shared := np.may_share_memory(window := take(operand), whole):
            self[var] = Place(owner, whole, window)
        return shared

    def follow(self, step: Instruction) -> bool:
        """Place the result of an instruction that takes a view. Returns whether it is one."""
        operand, *index = step.args
        if step.like is operator.getitem:
            return self.look(step.out, operand, lambda x: x[tuple(index) if ... in index else (*index, ...)])
        if step.like is np.broadcast_to:
            return self.look(step.out, operand, lambda x: np.broadcast_to(x, step.out.shape))
        return self.look(step.out, operand, lambda x: step.op.forward(x, **step.kwargs))
