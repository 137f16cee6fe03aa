"""Compile a function to straight-line code, from the same rules that eager mode runs.

    capture    trace one call, and simplify it       (autograd/program/)
    emit       write NumPy source                    (memory.py says where results go)
    native/    or fused loops, for LLVM

`guards` and `entry` make sure that a program runs only where it equals the function.
"""

import functools
from collections.abc import Callable
from typing import Any


def jit(f: Callable[..., Any] | None = None, *, backend: str = "numpy", exact: bool = False) -> Any:
    """Compile `f`, a training step or any function of arrays, to straight-line code.

    `backend="numba"` makes native loops. With `exact`, those leave sums and products to NumPy, and so round as it does.

    >>> import numpy as np
    >>> from autograd import grad
    >>> slope = jit(grad(lambda x: np.sum(np.sin(x))))
    >>> slope(np.zeros(2))
    array([1., 1.])
    >>> "np.cos(x" in slope.source
    True
    """
    if backend not in ("numpy", "numba"):
        raise ValueError(f"backend must be 'numpy' or 'numba', not {backend!r}.")
    if f is None:
        return functools.partial(jit, backend=backend, exact=exact)
    if not callable(f):
        raise TypeError(f"jit takes a function, not a {type(f).__name__}. Write jit(step), without calling step.")
    from autograd.jit.compiled import Compiled  # here, to keep importing quick

    return Compiled(f, backend, exact)
