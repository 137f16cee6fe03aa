"""Arrays that a Tensor may be written into. A new one is a Tensor from the start; an old one has to become one."""

import threading
from collections.abc import Callable, Sequence
from weakref import WeakValueDictionary

import numpy as np

from autograd.engine import runs
from autograd.engine.observers import is_ordinary
from autograd.engine.ownership import is_unshared
from autograd.graph import Array, Node
from autograd.tensor import Tensor, attach, wrap


class Buffer(Tensor):
    """In the place of an ndarray. `home` is the dict or the list that held that, and its key."""

    __slots__ = ("home",)
    home: tuple | None


class _Alive(threading.local):
    def __init__(self) -> None:
        self.buffers: WeakValueDictionary[int, Buffer] = WeakValueDictionary()


_alive = _Alive()


def as_buffer(array: Array, home: tuple | None = None) -> Array:
    if not (run := runs.run.get()):  # a function that has outlived the call that made it
        return array
    while run:
        run.has_buffers, run = True, run.outer
    buffer: Array = wrap(array, kind=Buffer)
    buffer.home, _alive.buffers[id(buffer)] = home, buffer
    return buffer


def is_idle(tensor: Tensor) -> bool:
    """Whether it is still no more than an array, and so may be treated as one."""
    return is_ordinary() and not (tensor.node if type(tensor) is Buffer else tensor.requires_grad)


def make_writable(root: list, is_variable: bool, steps: Sequence[tuple[str, Array]]) -> None:
    """Replace the first ndarray on the way from `root[0]`. If anything else can reach it, leave it to refuse."""
    holder: Array = root
    key: Array = 0
    for kind, next_key in steps:
        if type(holder[key]) is np.ndarray:
            break
        holder, key = getattr(holder[key], "__dict__", {}) if kind == "attribute" else holder[key], next_key
        if not (isinstance(holder, dict) and key in holder) and not (type(holder) is list and type(key) is not slice):
            return
    if (is_variable or holder is not root) and is_unshared(holder, key, also=holder is root):  # the variable itself
        holder[key] = as_buffer(holder[key], None if holder is root else (holder, key))


def settle(is_over: Callable[[Node], object]) -> None:
    """An object's work array outlives the gradient that it served. The next must not be tied to that one's graph."""
    for buffer in [*_alive.buffers.values()] if _alive.buffers else ():
        if buffer.node and is_over(buffer.node):
            attach(buffer, None)
        if buffer.home and not buffer.node and is_ordinary():
            (holder, key), buffer.home = buffer.home, None
            if (holder.get(key) if isinstance(holder, dict) else (holder[key:] or [None])[0]) is buffer:
                holder[key] = buffer.data
