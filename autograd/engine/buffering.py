"""NumPy copies strided operands into a buffer to lengthen its inner loop. That halves its speed on long rows."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

T = TypeVar("T")


@np.errstate()  # it also puts the buffer's size back
def with_short_buffers(function: Callable[..., T], *args: object, **kwargs: object) -> T:
    np.setbufsize(512)
    return function(*args, **kwargs)
