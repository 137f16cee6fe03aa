"""Adding gradients up: over the uses of a node, and over the axes that were broadcast."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np
from numpy import ndarray  # looking it up in `np` on each edge would show

from autograd.engine import errors
from autograd.engine.dispatch import FUNCTIONS
from autograd.engine.ownership import is_sole_owner
from autograd.graph import Array

if TYPE_CHECKING:
    from autograd.tensor import Primitive

FEW_TERMS = 2048  # so many float32 numbers can be added up one by one
MANY = 4096  # elements, from which a sum is worth some thought


class Patch:
    """A gradient for part of an array. A node's patches are merged at once, so that n rows cost O(n)."""

    merged: Array = None
    shape = None  # unlike any array's

    def share(self) -> float:
        """Its size, as a fraction of the whole array's."""
        return 0

    def merge(self, pile: Pile) -> Array:
        """The sum of a pile of patches of this kind, as a whole gradient."""
        raise NotImplementedError


class Pile(Patch):
    """Patches that wait to be merged, and the `rest` of the gradient, if any came whole."""

    def __init__(self) -> None:
        self.patches: list[Patch] = []
        self.rest: Array = None
        self.terms, self.shares = 0, 0.0
        self.dtype: np.dtype | None = None  # the gradient's own, once `rest` has been given a wider one

    def add(self, part: Array) -> None:
        self.terms += 1
        if self.terms > 2 and self.rest is not None and (wide := dtype_for_sum(self.rest.dtype, self.terms)):
            self.dtype, self.rest = self.rest.dtype, self.rest.astype(wide)
        if issubclass(type(part), Patch):
            self.patches.append(part)
            self.shares += part.share()
            if self.shares > 4:  # as when a loop reads one large slice again and again
                self.rest, self.patches, self.shares = part.merge(self), [], 0
        elif type(part) is ndarray and is_sole_owner(self, "rest", getattr):
            self.rest += part
        else:
            self.rest = part if self.rest is None else self.rest + part


def whole(g: Array) -> Array:
    """A gradient as one array, even if it came in patches."""
    if type(g) is ndarray or not issubclass(type(g), Patch):
        return g
    if g.merged is None:
        pile = g
        if type(g) is not Pile:
            pile = Pile()
            pile.patches.append(g)
        total = pile.patches[0].merge(pile) if pile.patches else pile.rest
        g.merged = total if pile.dtype is None else total.astype(pile.dtype)
    return g.merged


def add_into(totals: dict, node: object, part: Array) -> None:
    """`totals[node] += part`, in place only if nothing else holds that array."""
    if type(totals[node]) is Pile:
        totals[node].add(part)
    elif issubclass(type(part), Patch) or issubclass(type(totals[node]), Patch) or part.dtype.char in "efF":
        pile = Pile()  # it merges patches, and keeps a long sum of narrow floats from drifting
        pile.add(totals[node])
        totals[node] = pile
        pile.add(part)
    elif type(part) is ndarray and part.size > 512 and is_sole_owner(totals, node):
        totals[node] += part
    else:
        totals[node] = totals[node] + part


def unbroadcast(gradient: Array, arg: Array, blame: Primitive) -> Array:
    """Give a rule's result its argument's shape and dtype: what was broadcast is summed. An error names `blame`."""
    if (given := gradient.shape) != (shape := arg.shape):
        if issubclass(type(gradient), Patch):
            return gradient
        gradient = _summed_to(gradient, given, shape, blame)
    if gradient.dtype is arg.dtype:
        return gradient
    return (gradient if arg.dtype.kind == "c" else gradient.real).astype(arg.dtype)


def _summed_to(gradient: Array, given: tuple[int, ...], shape: tuple[int, ...], op: Primitive) -> Array:
    if not shape and gradient.itemsize >= 8:
        return np.add.reduce(gradient, None)
    if len(given) == 2 and given[1:] == shape and given[0] <= FEW_TERMS:  # a bias
        return gradient.T.dot(_ones(given[0], gradient.dtype))  # four times quicker than a sum
    added = len(given) - len(shape)
    stretched = [axis for axis, n in enumerate(shape) if added < 0 or n != given[added + axis]]
    if added < 0 or [axis for axis in stretched if shape[axis] != 1]:
        raise errors.wrong_rule_shape(op, given, shape)
    if gradient.size > MANY and gradient.dtype.char in "fd":
        return FUNCTIONS["total"](gradient, axis=(*range(added), *[added + axis for axis in stretched])).reshape(shape)
    if added:
        gradient = wide_sum(gradient, tuple(range(added)))
    return wide_sum(gradient, tuple(stretched), keepdims=True) if stretched else gradient


def dtype_for_sum(dtype: np.dtype, terms: int) -> np.dtype | None:
    """A wider dtype, if adding up so many terms one by one would drift. In float16, 2,048 + 1 is 2,048."""
    drifts = dtype.char == "e" or (dtype.char in "fF" and terms > FEW_TERMS)
    return np.promote_types(dtype, np.float64) if drifts else None


def wide_sum(x: Array, axis: Array, keepdims: Array = False) -> Array:
    terms = (
        x.size
        if axis is None or x.itemsize >= 8
        else math.prod(x.shape[i] for i in np.atleast_1d(axis).tolist() if x.ndim)
    )
    return np.add.reduce(x, axis, dtype_for_sum(x.dtype, terms), keepdims=keepdims)


def total(x: np.ndarray, axis: tuple[int, ...]) -> np.ndarray:
    """A sum that keeps its axes. NumPy's is slow wherever the last axis is short, and a product with ones never is."""
    terms = math.prod(x.shape[i] for i in axis)
    if not (x.flags.c_contiguous and axis and axis[-1] - axis[0] < len(axis)) or dtype_for_sum(x.dtype, terms):
        return wide_sum(x, axis, keepdims=True).astype(x.dtype, copy=False)
    rows, ones = x.reshape(math.prod(x.shape[: axis[0]]), terms, -1), _ones(terms, x.dtype)
    summed = rows[:, :, 0] @ ones if rows.shape[2] == 1 else ones @ rows
    return summed.reshape([1 if i in axis else n for i, n in enumerate(x.shape)])


def long_product(a: Array, b: Array) -> Array:
    """`a @ b`. With a vector, BLAS adds the terms up one by one, so in float32 a very long one is taken in parts."""
    length = a.shape[-1]
    if length <= 32 * FEW_TERMS or a.dtype.char not in "fF":
        return a @ b
    parts = [slice(start, start + length // 64) for start in range(0, length, length // 64)]
    return sum(a[..., part] @ b[..., part, :] for part in parts)


def widened(x: Array) -> Array:
    """`x`, in a dtype that can hold a count of elements to divide it by."""
    return x.astype(np.float32) if x.dtype.char == "e" else x


_ones = functools.lru_cache(maxsize=32)(np.ones)
