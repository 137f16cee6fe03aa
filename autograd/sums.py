"""Adding gradients up: over the uses of a node, and over the axes that were broadcast."""

from __future__ import annotations

import functools
from sys import getrefcount
from typing import Any

import numpy as np

from autograd import errors
from autograd.graph import Array, Node


class Patch:
    """A gradient for part of an array. Patches are merged at once, so n rows cost O(n)."""

    __slots__ = ()

    def share(self) -> float:
        """Its size, as a fraction of the whole array's."""
        raise NotImplementedError

    @staticmethod
    def merge(patches: list[Any]) -> Array:
        raise NotImplementedError


class Sums:
    """What each node has been sent so far. A node that is used twice gets the sum."""

    __slots__ = ("patches", "shares", "totals")

    def __init__(self, totals: dict[Node, Array]) -> None:
        self.totals = totals.copy()
        self.patches: dict[Node, list[Patch]] = {}
        self.shares: dict[Node, float] = {}

    def add(self, node: Node, part: Array) -> None:
        totals = self.totals
        if isinstance(part, Patch):
            self.patches.setdefault(node, []).append(part)
            totals.setdefault(node, None)
            self.shares[node] = self.shares.get(node, 0) + part.share()
            if self.shares[node] > 4:  # as when a loop reads one large slice again and again
                totals[node], self.shares[node] = self.take(node), 0
        elif totals.get(node) is None:
            totals[node] = part
        elif type(part) is np.ndarray and is_sole_owner(totals, node):
            totals[node] += part
        else:
            totals[node] = totals[node] + part

    def take(self, node: Node) -> Array:
        total = self.totals.pop(node, None)
        if node not in self.patches:
            return total
        patches = self.patches.pop(node)
        return patches[0].merge(patches) if total is None else patches[0].merge(patches) + total


def is_sole_owner(holder: dict[Node, Array], key: Node) -> bool:
    """Whether `holder[key]` is an array whose memory nothing else can reach."""
    return type(holder[key]) is np.ndarray and holder[key].base is None and getrefcount(holder[key]) == 2


def unbroadcast(gradient: Array, arg: Array, node: Node) -> Array:
    """Give a rule's result its argument's shape and dtype: what was broadcast is summed."""
    shape, given = arg.shape, gradient.shape
    if len(given) == 2 and given[1:] == shape and given[0] <= 8192:  # a bias
        gradient = np.dot(_ones(given[0], gradient.dtype), gradient)  # four times quicker than a sum
    elif given != shape:
        added = len(given) - len(shape)
        stretched = [axis for axis, n in enumerate(shape) if added < 0 or n != given[added + axis]]
        if added < 0 or [axis for axis in stretched if shape[axis] != 1]:
            raise errors.wrong_rule_shape(node, given, shape)
        if added:
            gradient = np.add.reduce(gradient, tuple(range(added)))
        if stretched:
            gradient = np.add.reduce(gradient, tuple(stretched), keepdims=True)
    return gradient if gradient.dtype is arg.dtype else gradient.astype(arg.dtype)


_ones = functools.lru_cache(maxsize=32)(np.ones)
