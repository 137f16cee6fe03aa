"""Using more than one core. NumPy lets go of Python's lock while a ufunc runs, but runs it on one core only."""

import contextlib
import contextvars
import os

import numpy as np

from autograd.graph import Array

_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
THREADS = max(min(_cores, int(_asked) if _asked.isdecimal() else 16), 1)

# NumPy's float64 loops for these take one element at a time. For the others, a thread costs about what it saves.
SLOW = np.sin, np.cos, np.hypot, np.logaddexp, np.logaddexp2, np.remainder
SHARE = 40_000  # elements that repay starting a thread


def is_worth_sharing(x: Array) -> bool:
    return type(x) is np.ndarray and x.size >= 2 * SHARE and x.dtype == float and x.flags.forc and THREADS > 1


def shared_out(ufunc: np.ufunc, x: Array, *others: Array) -> Array:
    """`ufunc(x, *others)`, with a part of a large array for each core."""
    if is_worth_sharing(x) and all(type(y) in (int, float) or _is_like(y, x) for y in others):
        with contextlib.suppress(RuntimeError):  # no thread can start, as once the main one has ended
            return _in_parts(ufunc, [x, *others], min(x.size // SHARE, THREADS))
    return ufunc(x, *others)


def _is_like(y: Array, x: np.ndarray) -> bool:
    return type(y) is np.ndarray and (y.shape, y.strides, y.dtype) == (x.shape, x.strides, x.dtype)


def _in_parts(ufunc: np.ufunc, operands: list[Array], count: int) -> np.ndarray:
    from concurrent.futures import ThreadPoolExecutor  # here, to keep importing quick

    result = np.empty_like(operands[0])
    columns = [np.array_split(x.ravel("K"), count) if np.ndim(x) else [x] * count for x in (*operands, result)]
    ours, *others = zip(*columns, strict=True)
    with ThreadPoolExecutor(len(others)) as pool:  # no thread outlives the call, so a fork is safe
        pending = [pool.submit(contextvars.copy_context().run, ufunc, *part) for part in others]  # with np.errstate
        ufunc(*ours)
    for each in pending:
        each.result()  # raises what the thread raised
    return result
