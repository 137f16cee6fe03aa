"""`gradcheck`: compare the engine's gradients with central differences."""

import functools
import math
from collections.abc import Callable, Mapping

import numpy as np

from autograd.engine.dispatch import Function
from autograd.engine.modes import no_grad
from autograd.engine.trees import leaves
from autograd.graph import Array, ancestors
from autograd.ops.complexes import from_parts
from autograd.tensor import Tensor
from autograd.transforms.derivatives import vjp

SEED = -2.0  # not 1, so that a rule that forgets `g` is caught
ROUNDING = 1e-12  # what the rules may give where the function does not move at all


def gradcheck(f: Function, *arrays: Array, rtol: float = 1e-5, atol: float = 0.0) -> bool:
    """Check the derivative of every output of `f` for every element of `arrays`, or raise AssertionError.

    The check runs on float64 copies, in which a complex number is a last axis of two. Boolean arrays are passed on as they are.

    >>> gradcheck(lambda x, w: np.tanh(x @ w), [[1, 2]], [[0.1], [0.2]])
    True
    """
    points = [array.numpy() if isinstance(array, Tensor) else Tensor(array).numpy() for array in arrays]
    variables = {k: _in_parts(point).astype(np.float64) for k, point in enumerate(points) if point.dtype != bool}
    if not variables:
        raise TypeError("gradcheck needs the numbers to check at: gradcheck(f, x, y).")

    def outputs(chosen: Mapping[int, Array]) -> list[Tensor]:
        chosen = {k: from_parts(x[..., 0], x[..., 1]) if points[k].dtype.kind == "c" else x for k, x in chosen.items()}
        results = leaves(f(*[chosen.get(k, point) for k, point in enumerate(points)]))
        return [_in_parts(y if isinstance(y, Tensor) else Tensor(y)) for y in results]

    def flat(chosen: Mapping[int, Array]) -> Array:
        return np.concatenate(outputs(chosen), axis=None, dtype=np.float64)

    def moved(k: int, element: tuple[int, ...], value: float) -> np.ndarray:
        tensors = _tensors(variables)
        tensors[k].data[element] = value
        try:
            return _numbers(outputs(tensors))
        except (ValueError, ArithmeticError):  # a long step left f's domain
            return np.full(centre.shape, np.nan)

    given = {array.node for array in arrays if isinstance(array, Tensor) and array.node}
    if given and given & ancestors(y.node for y in outputs(_tensors(variables)) if y.node):
        raise TypeError(
            "f uses one of the Tensors directly, so changing the argument checks nothing. Use f's argument."
        )

    with no_grad(), np.errstate(all="ignore"):
        centre, pullback = vjp(flat, variables)
        rows = [pullback(SEED * (np.arange(centre.size) == i))[0] for i in range(centre.size)]
        once, again = outputs(_tensors(variables)), outputs(_tensors(variables))
        if not np.allclose(_numbers(once), _numbers(again), rtol=1e-9, atol=ROUNDING, equal_nan=True):
            raise AssertionError("f gave two results for the same arguments. Seed or turn off what is random in it.")
        precision = max([np.finfo(y.dtype).eps for y in again if y.dtype.kind == "f"], default=0.0)
        for k, point in variables.items():
            for element in np.ndindex(point.shape):
                ours = np.array([row[k][element] for row in rows]) / SEED
                along = functools.partial(moved, k, element)
                numeric, agree = _compare(ours, along, point.item(element), precision * abs(centre), rtol, atol)
                for i in np.flatnonzero(~(agree & np.isfinite(centre))):
                    raise AssertionError(
                        f"argument {k}, element {element}{_output_name(again, int(i))}: the rules give {ours[i]:.10g}, "
                        f"finite differences give {numeric[i]:.10g} (at {point[element]:.10g}, where f is "
                        f"{centre[i]:.10g}). Mend the rule, or move off a kink or the edge of f's domain."
                        + " If this argument holds labels or indices, close over it."
                        * (points[k].dtype.kind not in "fc")
                    )
    return True


def _in_parts(x: Array) -> Array:
    return np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x


def _tensors(points: dict[int, np.ndarray]) -> dict[int, Tensor]:
    return {k: Tensor(point) for k, point in points.items()}


def _numbers(outputs: list[Tensor]) -> np.ndarray:
    return np.concatenate([y.storage.read() for y in outputs], axis=None, dtype=np.float64)


def _output_name(outputs: list[Tensor], place: int) -> str:
    names = [
        (f", output {j}" if len(outputs) > 1 else "") + (f", output element {element}" if element else "")
        for j, y in enumerate(outputs)
        for element in np.ndindex(y.shape)
    ]
    return names[place]


def _slope(f: Callable[[float], np.ndarray], x: float, step: float) -> np.ndarray:
    return (f(x + step) - f(x - step)) / ((x + step) - (x - step))


def _compare(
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
