"""What a call of a program may change, and how to put that back."""

import copy
import functools
from collections.abc import Callable

import numpy as np

from autograd.engine.trees import leaves
from autograd.graph import Array, Options
from autograd.jit.capture import is_array_argument
from autograd.program.guards import Watch
from autograd.program.program import Program
from autograd.tensor import Tensor


class Changes:
    def __init__(self, program: Program, watch: Watch) -> None:
        self.state = [tensor for var, tensor in program.state.items() if var in program.writes]
        self.arguments = [i for i, var in enumerate(program.arguments) if var in program.writes]
        self.with_gradients = [tensor for tensor, _ in program.new_grads]
        self.generators = program.generators
        self.watch = watch


def saved(programs: list[Changes], args: tuple, kwargs: Options) -> Callable[[], None]:
    """A function that puts back all that these programs may change."""
    given, undo = [*filter(is_array_argument, leaves((args, kwargs)))], list[Callable[[], object]]()
    for changes in programs:
        for x in [*changes.state, *(given[i] for i in changes.arguments if i < len(given))]:
            array = x.data if isinstance(x, Tensor) else x
            if array.flags.writeable:
                undo.append(functools.partial(np.copyto, array, array.copy()))
        for tensor in changes.with_gradients:
            undo.append(functools.partial(_put_gradient, tensor, tensor.grad, copy.copy(tensor.grad)))
        undo += [functools.partial(setattr, bits, "state", bits.state) for bits in changes.generators]

    def put_back() -> None:
        for each in undo:
            each()

    return put_back


def _put_gradient(tensor: Tensor, grad: Array, numbers: Array) -> None:
    if grad is not None:
        grad[...] = numbers
    tensor.storage.grad = grad
