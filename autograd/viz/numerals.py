"""Arrays as text: the numbers when they are few, a summary when they are many."""

import math

import numpy as np

from autograd.graph import Array

MOST_ROWS = MOST_COLUMNS = 8


def number(x: Array, decimals: int = 5) -> str:
    if np.iscomplexobj(x):
        real, imag = number(x.real, min(decimals, 4)), number(x.imag, min(decimals, 4))
        return f"{real}{'+' * (imag[0] != '-')}{imag}j"
    x = float(x)
    if not math.isfinite(x):
        return "NaN" if math.isnan(x) else str(x)
    if x.is_integer() and abs(x) < 1e6:
        return str(int(x))
    return f"{x:.{decimals}f}" if 10 ** (2 - decimals) <= abs(x) < 1e4 else f"{x:.{decimals - 2}e}"


def size_of(array: Array) -> float:
    """The largest magnitude: NaN if there is one."""
    return float(np.max(np.abs(as_matrix(array)), initial=0))


def place_of_largest(array: Array) -> tuple[int, ...]:
    """In a mask, that is the first element that is true."""
    return tuple(map(int, np.unravel_index(np.argmax(array), np.shape(array))))


def stretched_axes(wide: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes along which `shape` is broadcast to `wide`."""
    added = len(wide) - len(shape)
    return tuple(k for k, n in enumerate(wide) if k < added or n != shape[k - added])


def axes_in_words(axes: tuple[int, ...]) -> str:
    return f"{'axis' if len(axes) == 1 else 'axes'} {', '.join(map(str, axes))}"


def as_matrix(array: Array) -> np.ndarray:
    array = np.atleast_1d(array).astype(complex if np.iscomplexobj(array) else float, copy=False)
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])


def is_small(array: Array) -> bool:
    rows, columns = math.prod(array.shape[:-1]), math.prod(array.shape[-1:])
    return 0 < rows <= MOST_ROWS and 0 < columns <= MOST_COLUMNS


def table(array: Array, like: Array = None) -> tuple[list[list[str]], str]:
    """A small array's numbers with their points in line, and the power of ten taken out of it or its `like`."""
    matrix, model = as_matrix(array), as_matrix(array if like is None else like)
    finite = model[np.isfinite(model)]
    largest = size_of(finite)
    if model.size == 1 or model.dtype == complex or (largest < 1e6 and np.all(finite == np.round(finite))):
        return [[number(x) for x in row] for row in matrix], ""
    power = math.floor(math.log10(largest))
    if abs(power) > 300 or (power > 0 and np.any(np.abs(finite[finite != 0]) < largest * 1e-4)):
        return [[number(x, 3) for x in row] for row in matrix], ""  # one scale would hide the small ones
    taken = 0 if -2 <= power <= 2 else power
    decimals = 4 - max(power - taken, 0)
    return [[_in_line(x, decimals) for x in row] for row in matrix / 10.0**taken], f"× 1e{taken}" if taken else ""


def _in_line(x: float, decimals: int) -> str:
    if not (x and math.isfinite(x)):
        return number(x)
    return f"{x:.{decimals}f}" if 10**-decimals <= abs(x) < 1e4 else f"{x:.1e}".replace("e-0", "e-")


@np.errstate(all="ignore")
def summary(array: Array) -> list[str]:
    if array is None:
        return ["not kept"]
    if array.size == 1:
        return [number(array.item())]
    if not array.size or np.all(array == array.flat[0]):
        return [f"all {number(array.flat[0], 4)}" if array.size else "empty"]
    if np.iscomplexobj(array):
        first, *rest = summary(np.abs(array))
        return [f"size {first}", *rest]
    finite = array[np.isfinite(array)].astype(float, copy=False)
    lines = []
    if finite.size:
        lines = [f"{number(finite.min(), 4)} to {number(finite.max(), 4)}", f"mean {number(finite.mean(), 4)}"]
    counts = {"NaN": np.isnan(array).sum(), "inf": np.isinf(array).sum()}
    lines += [f"{count:,} {what}" for what, count in counts.items() if count]
    zeros = 100 * np.sum(array == 0) // array.size
    return [*lines, f"{zeros}% zero"] if zeros else lines
