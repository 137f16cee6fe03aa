"""A slope by central differences, and whether another agrees with it."""

import math
from collections.abc import Callable

import numpy as np

ROUNDING = 1e-12  # what the rules may give where the function does not move at all


def _slope(f: Callable[[float], np.ndarray], x: float, step: float) -> np.ndarray:
    return (f(x + step) - f(x - step)) / ((x + step) - (x - step))


def compare(
    ours: np.ndarray, f: Callable[[float], np.ndarray], x: float, rounding: np.ndarray, rtol: float, atol: float
) -> tuple[np.ndarray, np.ndarray]:
    """The slope of each output of `f` at `x`, and whether `ours` agrees with it.

    No one step suits both log at 1e-9 and a square at 1e9, and no fixed tolerance suits both large and tiny
    slopes. So where the usual step disagrees, a whole ladder is tried, and its own scatter sets the tolerance.
    """

    def matches(slopes: np.ndarray) -> np.ndarray:
        return np.isfinite(slopes) & (abs(ours - slopes) <= rtol * abs(slopes) + atol)

    usual = _slope(f, x, 1e-5 * max(abs(x), 1))
    if matches(usual).all() or not math.isfinite(x):
        return usual, matches(usual)
    smallest, largest = max(1e-9 * min(abs(x) or 1, 1), 4 * math.ulp(x)), max(abs(x), 1)
    steps = np.exp2(np.arange(math.log2(smallest), math.log2(largest), 2))  # each 4 times the last
    slopes = np.array([_slope(f, x, step) for step in steps])
    slopes = slopes[:-1] - np.diff(slopes, axis=0) / 15  # Richardson: cancels the h² term
    scatter, steps = abs(np.diff(slopes, axis=0)), steps[:-2, None]
    noise = np.fmax(rounding, np.fmax.reduce((scatter * steps)[:4]))
    errors = 2 * (scatter + noise / steps)

    best, error = slopes[0], errors[0]
    for slope, bound in zip(slopes[1:-1], errors[1:], strict=True):
        # A long step may jump over what a short one saw, so it has to bear the short one out.
        better = ~np.isfinite(error) | ((bound < error) & (abs(slope - best) <= error + bound))
        best, error = np.where(better, slope, best), np.where(better, bound, error)
    allowed = rtol * abs(best) + atol + error + ROUNDING * (abs(best) <= error)
    within_error = np.isfinite(allowed) & (abs(ours - best) <= allowed)
    return best, within_error | (matches(slopes) & (slopes != 0)).any(axis=0)
