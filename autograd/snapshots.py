"""Private copies of what the user can still write to, so that no write reaches a graph."""

from __future__ import annotations

import copy
import functools
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from autograd import errors

IMMUTABLE = frozenset({int, float, bool, str, type(None), type(...), np.float32, np.float64, np.int64, slice})
LARGE = 16_384  # bytes; below this, a copy costs less than looking for an earlier one

_taken: WeakValueDictionary[Any, np.ndarray] = WeakValueDictionary()

# glibc hands freed memory back to the system until it has seen a large block freed, and each big
# temporary then pays for its pages again. Freeing one untouched block raises that threshold.
np.empty(31 << 20, np.uint8)


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "fiub":
        raise errors.not_real(dtype)


def numbers(data: Any, dtype: DTypeLike | None = None) -> np.ndarray:
    """A new array of real numbers."""
    if type(data) is not np.ndarray and isinstance(data, np.ndarray) and np.ma.is_masked(data):
        raise errors.masked_array()
    array = np.array(data)
    if dtype is not None and array.dtype.kind != "c":
        array = array.astype(dtype, copy=False)
    check_dtype(array.dtype)
    return array


def operand(value: Any, keep: bool, as_array: bool) -> Any:
    """An op's argument that is not a Tensor, made safe to `keep` in a graph."""
    if type(value) is np.ndarray:
        return take(value) if keep else value
    if type(value) in IMMUTABLE or isinstance(value, np.generic):
        return value
    if isinstance(value, (list, range)) or hasattr(value, "__array__") or (as_array and isinstance(value, tuple)):
        if as_array and isinstance(value, np.matrix):
            raise errors.matrix()
        array = numbers(value)
        return take(array) if keep else array
    return copy.deepcopy(value) if keep and isinstance(value, (tuple, dict)) else value


def take(array: np.ndarray) -> np.ndarray:
    """A copy of `array` as it is now. A large one is shared while the array stays unchanged."""
    if array.nbytes < LARGE:
        return array.copy("K")
    key = _key(array)
    snapshot = _taken.get(key)
    if snapshot is None or not same_bits(snapshot, array):
        snapshot = _taken[key] = array.copy("K")
    return snapshot


def recall(array: np.ndarray) -> np.ndarray | None:
    """The snapshot that a live graph may hold of a large `array`."""
    return _taken.get(_key(array)) if array.nbytes >= LARGE else None


def writable_copy(value: Any) -> np.ndarray:
    """A copy for the user. The original then serves as its snapshot."""
    array = np.array(value)
    if array.nbytes >= LARGE:
        _taken[_key(array)] = value
    return array


@functools.lru_cache(maxsize=64)
def blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """What a graph keeps of an array whose numbers no rule reads: the shape and the dtype."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    """Equality under which NaN equals itself and 0.0 differs from -0.0."""
    if a.itemsize > 8 or a.dtype.hasobject:
        return a.tobytes() == b.tobytes()
    bits = f"u{a.itemsize}"
    return bool((a.view(bits) == b.view(bits)).all())


def _key(array: np.ndarray) -> tuple[Any, ...]:
    # A few elements tell most changed arrays apart without a full comparison.
    sample = array.flat[:: array.size // 7 + 1].tobytes()
    return array.shape, array.strides, array.dtype, sample, array.__array_interface__["data"][0]
