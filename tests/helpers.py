"""What several test files need."""

import gc
import itertools
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from autograd import Tensor, vjp


def leaf(data, **options):
    return Tensor(data, requires_grad=True, **options)


def gradient(f, x):
    """The gradient of `f(x).sum()`, through `backward`."""
    x = leaf(x)
    with np.errstate(all="ignore"):
        f(x).sum().backward()
    return x.grad


def row_by_row(f, *arrays):
    """The Jacobian for each array, from a backward pass for each row."""
    y, pullback = vjp(f, *arrays)
    columns = zip(*map(pullback, np.eye(y.size).reshape(y.size, *y.shape)), strict=True)
    return [np.stack(column).reshape(y.shape + x.shape) for x, column in zip(arrays, columns, strict=True)]


class Memory:
    """Counts the bytes allocated in a `with` block, in which the cycle collector is off."""

    def __enter__(self):
        gc.disable()
        tracemalloc.start()
        return self

    def __exit__(self, *error):
        self.kept, self.peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        gc.enable()


def in_threads(*functions):
    """Run the functions at the same time, and return their results."""
    with ThreadPoolExecutor(len(functions)) as pool:
        return [future.result() for future in [pool.submit(f) for f in functions]]


def interrupted_everywhere(work):
    """Run `work` again and again, with Ctrl-C at each point in turn where Python could raise it. Yields after each.

    Those points are the start of a Python function, and the return from a C function.
    """
    for point in itertools.count():
        events = itertools.count()

        def profile(frame, event, arg, events=events, point=point):
            if event in ("call", "c_return") and next(events) == point:
                raise KeyboardInterrupt

        try:
            gc.disable()  # or the interrupt could land in a callback of the collector
            sys.setprofile(profile)
            work()
            sys.setprofile(None)
            return
        except KeyboardInterrupt:
            yield  # while the traceback is still alive, as it is in a notebook
        finally:
            sys.setprofile(None)
            gc.enable()
