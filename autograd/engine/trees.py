"""Nested dicts, lists, tuples and dataclasses, taken apart into leaves and put back together."""

import copy
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

Tree = Any  # a leaf, or a nest of trees


def _is_nest(kind: type) -> bool:
    is_ours = kind.__module__.startswith("autograd.") or hasattr(kind, "named_members")  # a layer has an identity
    return issubclass(kind, dict | list | tuple) or (hasattr(kind, "__dataclass_fields__") and not is_ours)


is_nest: Callable[[type], bool] = functools.lru_cache(maxsize=1024)(_is_nest)


def attributes(record: Tree) -> dict[str, Any]:
    """All that a dataclass holds, whether or not it is a field."""
    slots = (name for kind in reversed(type(record).__mro__) for name in vars(kind).get("__slots__", ()))
    fields = {name: getattr(record, name) for name in slots if name[:2] != "__" and hasattr(record, name)}
    return fields | getattr(record, "__dict__", {})


def _declares_integer(hint: object) -> bool:
    return bool(re.search(r"\bu?int(\d*|eger)\b", str(hint))) and "float" not in str(hint)


def children(nest: Tree) -> dict:
    """What a nest holds, by key. A dataclass's settings are left out: its text, its flags and its declared integers."""
    if isinstance(nest, (dict, list, tuple)):
        return nest if isinstance(nest, dict) else dict(enumerate(nest))

    def is_setting(name: str, x: object) -> bool:
        if type(x) is int:
            return name not in nest.__dataclass_fields__ or _declares_integer(nest.__dataclass_fields__[name].type)
        if isinstance(x, list | tuple):
            return bool(x) and all(is_setting(name, item) for item in x)
        return not (is_nest(type(x)) or hasattr(x, "shape") or isinstance(x, float | complex))

    return {name: x for name, x in attributes(nest).items() if not is_setting(name, x)}


def contents(nest: Tree) -> dict:
    """What a nest holds, by key, settings included."""
    return children(nest) if isinstance(nest, (dict, list, tuple)) else attributes(nest)


def with_attributes(record: Tree, values: dict) -> Tree:
    """A copy of a dataclass. Its constructor is not run again, since that may change or check the values."""
    record = copy.copy(record)
    for name, value in values.items():
        object.__setattr__(record, name, value)
    return record


def tree_map(function: Callable[..., object], tree: Tree) -> Tree:
    """The same nesting, with `function` applied to each leaf."""
    if not is_nest(type(tree)):
        return function(tree)
    if isinstance(tree, (list, tuple)):
        return getattr(tree, "_make", type(tree))([tree_map(function, item) for item in tree])
    mapped = {key: tree_map(function, value) for key, value in children(tree).items()}
    return mapped if isinstance(tree, dict) else with_attributes(tree, mapped)


def leaves(tree: Tree) -> list:
    if not is_nest(type(tree)):
        return [tree]
    found: list = []
    for item in tree if isinstance(tree, (list, tuple)) else children(tree).values():
        found += leaves(item)
    return found


def settings(tree: Tree) -> list:
    """What the dataclasses in a tree hold besides leaves."""
    if not is_nest(type(tree)):
        return []
    inner = children(tree)
    own = [x for name, x in contents(tree).items() if name not in inner]
    return own + [x for item in inner.values() for x in settings(item)]


def rebuild(tree: Tree, new_leaves: Iterable) -> Tree:
    """`tree`'s nesting around other leaves."""
    supply = iter(new_leaves)
    return tree_map(lambda _: next(supply), tree) if is_nest(type(tree)) else next(supply)
