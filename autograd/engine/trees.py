"""Nested dicts, lists and tuples, taken apart into leaves and put back together."""

from collections.abc import Callable, Iterable
from typing import Any

Tree = Any  # a leaf, or a nest of trees
NESTS = dict, list, tuple


def tree_map(function: Callable[..., object], tree: Tree) -> Tree:
    """The same nesting, with `function` applied to each leaf."""
    return _map_inside(function, tree) if isinstance(tree, NESTS) else function(tree)


def _map_inside(function: Callable[..., object], nest: Tree) -> Tree:
    if isinstance(nest, dict):
        return {key: tree_map(function, value) for key, value in nest.items()}
    return getattr(nest, "_make", type(nest))([tree_map(function, item) for item in nest])


def leaves(tree: Tree) -> list:
    if not isinstance(tree, NESTS):
        return [tree]
    found: list = []
    for item in tree.values() if isinstance(tree, dict) else tree:
        found += leaves(item)
    return found


def rebuild(tree: Tree, new_leaves: Iterable) -> Tree:
    """`tree`'s nesting around other leaves."""
    supply = iter(new_leaves)
    return _map_inside(lambda _: next(supply), tree) if isinstance(tree, NESTS) else next(supply)
