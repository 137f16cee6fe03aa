"""The standard normal distribution function, which GELU needs and NumPy lacks."""

import functools
import math

import numpy as np

from autograd import Primitive

LOWEST, HIGHEST = -39, 9  # beyond these it rounds to 0 or 1
KNOTS_PER_UNIT = 512


def density(x: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


@functools.cache
def _taylor_table(dtype: np.dtype) -> np.ndarray:
    """Row k holds each knot's coefficient of offset ** k, with the offset counted in knots."""
    x = np.arange(LOWEST * KNOTS_PER_UNIT, HIGHEST * KNOTS_PER_UNIT + 1) / KNOTS_PER_UNIT
    rows = [np.array([math.erfc(z) / 2 for z in (-x / math.sqrt(2)).tolist()])]
    before, derivative = 0 * x, density(x)
    for k in range(1, 3 if dtype.itemsize <= 4 else 7):
        rows.append(derivative / (math.factorial(k) * KNOTS_PER_UNIT**k))
        before, derivative = derivative, -x * derivative - (k - 1) * before  # Hermite's recurrence
    return np.array(rows, dtype)


@np.errstate(invalid="ignore", under="ignore")  # a NaN picks any knot, and its offset is still NaN
def _distribution(x: np.ndarray) -> np.ndarray:
    offset = np.clip(x, LOWEST, HIGHEST, dtype=np.promote_types(x.dtype, np.float32))
    offset *= KNOTS_PER_UNIT
    nearest = np.rint(offset)
    offset -= nearest
    knot = (nearest - LOWEST * KNOTS_PER_UNIT).astype(np.intp)
    highest, *lower = _taylor_table(offset.dtype)[::-1]
    total = highest.take(knot, mode="clip")
    for row in lower:
        total *= offset
        total += row.take(knot, mode="clip")
    return total.astype(x.dtype, copy=False)


distribution = Primitive(
    _distribution, lambda g, out, x: g * density(x), name="normal_cdf", elementwise=True, pure=True
)
