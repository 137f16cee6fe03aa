"""Elementwise rules on large arrays, where each new array and each pass over memory counts.

Most such rules are a product, like `g * 2 * x`. So the rule is handed a `Product`, which only notes the factors.
By the time that they are multiplied, the graph has let go of `x`, and the result can be written over it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import TYPE_CHECKING

import numpy as np

from autograd.engine.bytecode import only_scales_first_parameter
from autograd.engine.ownership import is_sole_owner
from autograd.engine.traits import CACHED
from autograd.graph import Array, Node

if TYPE_CHECKING:
    from autograd.backward import Parts

Shape = tuple[int, ...]

WORTHWHILE = 400_000  # bytes, from which sparing an array repays the bookkeeping


class Product:
    """A gradient, and what a rule has asked to be done to it: each step is a ufunc with its other operand, if any.

    An op's rules all start from the same one, so each operator makes a new one.
    """

    def __init__(self, g: Array, *steps: tuple) -> None:
        self.g, self.steps = g, [*steps]

    def __mul__(self, factor: Array) -> Product:
        return Product(self.g, *self.steps, (np.multiply, factor))

    def __truediv__(self, divisor: Array) -> Product:
        return Product(self.g, *self.steps, (np.divide, divisor))

    def __neg__(self) -> Product:
        return Product(self.g, *self.steps, (np.negative,))

    def worked_out(self, shape: Shape) -> Array:
        # The arrays live only in this list. A variable, or a step left in place, would count as another holder.
        operands = [self.g]
        while self.steps:
            ufunc, *operands[1:] = self.steps.pop(0)
            operands[0] = _take_step(ufunc, operands, shape)
        return operands[0]


def pull(node: Node, g: np.ndarray, out: Array, args: Array, positions: Iterable[int], reads_large: bool) -> Parts:
    """`op.pull`, for an elementwise op. The parts are worked out lazily, when `out` and `args` may have been let go."""
    op, shape, is_large = node.op, g.shape, g.nbytes >= WORTHWHILE
    if 0 in g.strides:  # the gradient of a sum repeats one number. Work on that, and not on a million copies
        g = g[tuple([slice(None if stride else 1) for stride in g.strides])]
    if is_large and all(map(_is_product, op.rules)):
        noted = dict(op.pull(Product(g), out, args, node.kwargs, positions))
        parts: Parts = ((i, product.worked_out(shape)) for i, product in noted.items())
    else:
        is_slow = reads_large and _is_column(g, shape)
        parts = op.pull(g.repeat(shape[-1], -1) if is_slow else g, out, args, node.kwargs, positions)
    return ((i, part if part.shape == shape else np.broadcast_to(part, shape)) for i, part in parts)


def _is_product(rule: Callable[..., Array] | None) -> bool:
    return rule is None or (type(rule) is FunctionType and only_scales_first_parameter(rule.__code__))


def _take_step(ufunc: np.ufunc, operands: list[Array], shape: Shape) -> Array:
    """`ufunc(*operands)`, with no new array if that can be helped."""
    if ufunc is np.multiply and operands[0].size == 1 and operands[0].item() == 1:
        return np.asarray(operands[1], np.result_type(*operands))  # the gradient of np.sum(x * y) is y itself
    if _is_column(operands[0], shape) and np.shape(operands[-1]) == shape:
        if _has_few_columns(shape) and _is_spare(operands, 1, shape):
            column, rows = operands
            for k in range(shape[-1]):
                ufunc(column[..., 0], rows[..., k], out=rows[..., k])
            return rows
        operands[0] = operands[0].repeat(shape[-1], -1)
    for i in range(len(operands)):
        if _is_spare(operands, i, shape):
            return ufunc(*operands, out=operands[i])
    return ufunc(*operands)


def _is_spare(operands: list[Array], i: int, shape: Shape) -> bool:
    """Whether nothing else holds this operand, and the result would fit in it."""
    return is_sole_owner(operands, i) and operands[i].shape == shape and operands[i].dtype == np.result_type(*operands)


def _is_column(g: Array, shape: Shape) -> bool:
    """Whether it has one number for each short row, as after a sum over coordinates. NumPy broadcasts that slowly."""
    return g.size > 1 and g.shape[-1] == 1 < shape[-1] <= 8


def _has_few_columns(shape: Shape) -> bool:
    """So few that a pass for each is quicker than writing the gradient out along the rows."""
    return shape[-1] <= (4 if math.prod(shape) < CACHED else 3)
