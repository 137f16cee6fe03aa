"""Using more than one core. NumPy lets go of Python's lock while a ufunc runs, but runs it on one core only."""

import contextvars
import os

import numpy as np

from autograd.graph import Array

_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
THREADS = max(min(_cores, int(_asked) if _asked.isdecimal() else 16), 1)

SHARE = 40_000  # elements of a slow ufunc that repay starting a thread


def shared_out(ufunc: np.ufunc, x: Array) -> Array:
    """`ufunc(x)`, with a part for each core. It pays only if NumPy has no vector loop, as for a float64 sine."""
    if type(x) is not np.ndarray or x.size < 2 * SHARE or THREADS == 1 or x.dtype != float or not x.flags.forc:
        return ufunc(x)
    try:
        return _in_parts(ufunc, x, min(x.size // SHARE, THREADS))
    except RuntimeError:  # no thread can start, as once the main one has ended
        return ufunc(x)


def _in_parts(ufunc: np.ufunc, x: np.ndarray, count: int) -> np.ndarray:
    from concurrent.futures import ThreadPoolExecutor  # here, to keep importing quick

    result = np.empty_like(x)
    ours, *others = zip(*[np.array_split(each.ravel("K"), count) for each in (x, result)], strict=True)
    with ThreadPoolExecutor(len(others)) as pool:  # no thread outlives the call, so a fork is safe
        pending = [pool.submit(contextvars.copy_context().run, ufunc, *part) for part in others]  # with np.errstate
        ufunc(*ours)
    for each in pending:
        each.result()  # raises what the thread raised
    return result
