"""Who else holds an object? CPython's reference counts say, and this is the only file that reads them.

If nobody else can reach an array, writing over it harms no one, and saves a copy.
"""

from collections.abc import Callable
from operator import getitem
from sys import getrefcount
from typing import Any

from numpy import array, generic, ndarray

Fetch = Callable[[Any, Any], Any]


def other_holders(container: object, key: object, fetch: Fetch = getitem) -> int:
    """How many references there are to `fetch(container, key)`, besides the container's own.

    It takes a place and not the object, since passing an object adds references that vary with Python's version.
    """
    return getrefcount(fetch(container, key)) - 2  # one is the container's, and one is fetch's result


def is_sole_owner(container: object, key: object, fetch: Fetch = getitem) -> bool:
    """Whether `fetch(container, key)` is an array that may be written to, and that nothing else can reach."""
    if getrefcount(fetch(container, key)) > 2:  # the container's and fetch's result. A view would be a third
        return False
    x = fetch(container, key)
    return type(x) is ndarray and x.base is None and x.flags.writeable


def is_unshared(container: Any, key: object, also: int = 0) -> bool:
    """As `is_sole_owner`, allowing for `also` known references, and for a view of an array that has no other use."""
    if type(container[key]) is not ndarray or other_holders(container, key) > also:
        return False
    if container[key].base is not None and (
        other_holders(container[key], "base", getattr)
        or not getattr(container[key].base, "flags", None)
        or not container[key].base.flags.owndata
    ):
        return False
    return container[key].flags.writeable and container[key].dtype.kind in "fciub"


def claim(container: dict, key: object) -> ndarray:
    """`container[key]` as an array that shares memory with nothing else. It is copied only if need be."""
    if is_sole_owner(container, key):
        return container[key]
    x = container[key]
    return array(x) if issubclass(type(x), (generic, ndarray)) else x  # a Tensor copies itself when written to
