"""The slopes of sin and cos, from their values. In float64 NumPy is slow at both, but often quick at tan."""

import functools

import numpy as np

from autograd.engine.threads import shared_out
from autograd.graph import Array


@functools.cache
def tan_is_quick() -> bool:
    """Whether this processor has the vector instructions for it. Then it takes a tenth of the time of cos."""
    from numpy.lib.introspect import opt_func_info  # here, to keep importing quick

    loops = opt_func_info("^tan$", "float64").get("tan", {})
    return any(not loop["current"].startswith("baseline") for loop in loops.values())


def _is_long(x: Array) -> bool:
    return type(x) is np.ndarray and x.size > 2048 and x.dtype == float and tan_is_quick()


def cos_of(x: Array, sin: Array) -> Array:
    if not _is_long(x):
        return shared_out(np.cos, x)
    cos = np.divide(sin, tan := np.tan(x), out=tan)
    cos[x == 0] = 1
    return cos


def sin_of(x: Array, cos: Array) -> Array:
    return np.multiply(cos, tan := np.tan(x), out=tan) if _is_long(x) else shared_out(np.sin, x)
