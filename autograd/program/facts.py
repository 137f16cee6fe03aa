"""`Fact`: something that was true of Python's state while a function was traced, and how to make it true again."""

import functools
import operator
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd.engine import snapshots


@dataclass
class Fact:
    label: str
    test: str  # an expression in {0}, the holder, and {1}, what was seen
    holder: Any
    seen: Any
    restore: Callable[[], Any]

    def holds(self) -> bool:
        try:
            return bool(_as_function(self.test)(self.holder, self.seen))
        except (LookupError, AttributeError, ValueError):
            return False


def fact_of_array(label: str, x: Any, array: np.ndarray) -> Fact:
    """That `x`, which converts to `array`, keeps its numbers."""
    seen = snapshots.snapshot(array) if array.dtype.kind in "fciub" else array.copy()  # programs share a large one
    put_back = functools.partial(operator.setitem, x, slice(None) if seen.ndim else ..., seen)
    if type(x) is np.ndarray and x.nbytes < snapshots.LARGE:
        return Fact(label, f"{{0}}.tobytes() == {{1}} and {{0}}.shape == {x.shape}", x, x.tobytes(), put_back)
    return Fact(label, "same_array({0}, {1})", x, seen, put_back)


def fact_of_generator(label: str, rng: Any) -> Fact:
    """That no random numbers are drawn from one of NumPy's generators, or of Python's."""
    if isinstance(rng, np.random.BitGenerator):
        read, store = functools.partial(getattr, rng, "state"), functools.partial(setattr, rng, "state")
    else:
        read, store = (rng.get_state, rng.set_state) if hasattr(rng, "get_state") else (rng.getstate, rng.setstate)
    state = read()
    return Fact(label, "same_state({0}(), {1})", read, state, functools.partial(store, state))


def _same_array(array: Any, seen: np.ndarray) -> bool:
    array = np.asarray(array)
    if array.shape != seen.shape or array.dtype != seen.dtype:
        return False
    if seen.dtype.kind in "fciub":
        return snapshots.same_bits(array, seen)
    return _same_number(array.tolist(), seen.tolist())


def _same_number(a: Any, b: Any) -> bool:
    return type(a) is type(b) and repr(a) == repr(b)


def _same_items(items: Any, seen: list[Any]) -> bool:
    return len(items) == len(seen) and all(map(operator.is_, items, seen))


def _same_state(a: Any, b: Any) -> bool:
    return pickle.dumps(a) == pickle.dumps(b)  # a state is a nest of numbers and arrays


HELPERS = {"same_array": _same_array, "same_number": _same_number, "same_items": _same_items, "same_state": _same_state}


@functools.lru_cache(maxsize=1024)
def _as_function(test: str) -> Callable[[Any, Any], bool]:
    return eval(f"lambda holder, seen: {test.format('holder', 'seen')}", dict(HELPERS))
