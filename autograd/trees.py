"""Nested dicts, lists and tuples, taken apart into leaves and put back together."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

NESTS = dict, list, tuple


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` applied to each leaf."""
    return _map_inside(function, tree) if isinstance(tree, NESTS) else function(tree)


def _map_inside(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: tree_map(function, value) for key, value in nest.items()}
    return getattr(nest, "_make", type(nest))([tree_map(function, item) for item in nest])


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, NESTS):
        return [tree]
    found: list[Any] = []
    for item in tree.values() if isinstance(tree, dict) else tree:
        found += leaves(item)
    return found


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """`tree`'s nesting around other leaves."""
    supply = iter(new_leaves)
    return _map_inside(lambda _: next(supply), tree) if isinstance(tree, NESTS) else next(supply)
