"""Private copies of arrays that the user can still write to, and blanks that hold no numbers at all."""

import functools
from weakref import WeakValueDictionary

import numpy as np

LARGE = 16_384  # bytes; below this, a copy costs less than looking for an earlier one

_taken: WeakValueDictionary[tuple, np.ndarray] = WeakValueDictionary()


def snapshot(array: np.ndarray) -> np.ndarray:
    """A copy of `array` as it is now. A large one is shared while the array stays unchanged."""
    if array.nbytes < LARGE:
        return array.copy("K")
    key = _key(array)
    earlier = _taken.get(key)
    return earlier if earlier is not None and same_bits(earlier, array) else _share(key, array.copy("K"))


def has_snapshot(array: np.ndarray) -> bool:
    """Whether a live graph may hold a snapshot of a large `array`."""
    return array.nbytes >= LARGE and _key(array) in _taken


def writable_copy(value: np.ndarray) -> np.ndarray:
    """A copy for the user. The original then serves as its snapshot."""
    array = np.array(value)
    if array.nbytes >= LARGE:
        _share(_key(array), value)
    return array


def _share(key: tuple, copy: np.ndarray) -> np.ndarray:
    copy.flags.writeable = False  # so that even its last holder never takes it over
    _taken[key] = copy
    return copy


def _key(array: np.ndarray) -> tuple:
    # A few elements tell most changed arrays apart without a full comparison.
    sample = array.flat[:: array.size // 7 + 1].tobytes()
    return array.shape, array.strides, array.dtype, sample, id(array if array.base is None else array.base)


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    """Equality under which NaN equals itself and 0.0 differs from -0.0."""
    if a.itemsize > 8 or a.dtype.hasobject:
        return a.tobytes() == b.tobytes()
    bits = f"u{a.itemsize}"
    return bool((a.view(bits) == b.view(bits)).all())


@functools.lru_cache(maxsize=256)
def blank(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array of zeros that takes no memory: it stands in where only a shape and a dtype matter."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def read_only(value: object) -> object:
    if type(value) is np.ndarray:
        value = value.view()
        value.flags.writeable = False
    return value
