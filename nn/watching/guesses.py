"""What a constant prediction would have scored in a recorded pass, whatever its loss."""

import math

import numpy as np

from autograd import Graph, Operation
from nn.layers.activations import Array


def mean_target(graph: Graph, output: Operation) -> np.ndarray:
    """The targets are the first plain array after the output that has its shape. Failing that, this is 0."""
    given = (
        x for step in graph.operations[output.number + 1 :] for i, x in enumerate(step.args) if i not in step.parents
    )
    targets = (x for x in given if isinstance(x, np.ndarray) and x.shape == output.out.shape)
    return next(targets, np.zeros_like(output.out[:1])).mean(0).real


def loss_of_constant(graph: Graph, output: Operation, constant: Array) -> float:
    """Run what follows `output` again, with a constant in its place. NaN if that can't be done."""
    new = {output: np.full(output.out.shape, constant, output.out.dtype)}
    for step in graph.operations[output.number + 1 :]:
        if changed := {i: new[parent] for i, parent in step.parents.items() if parent in new}:
            if not step.op.pure:
                return math.nan
            try:
                new[step] = step.op.forward(*(changed.get(i, x) for i, x in enumerate(step.args)), **step.kwargs)
            except (ArithmeticError, ValueError):  # as from a singular matrix
                return math.nan
    result = new.get(graph.operations[-1])
    return float(result.item().real) if result is not None and result.size == 1 else math.nan
