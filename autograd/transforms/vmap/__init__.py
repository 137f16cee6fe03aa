"""`vmap`: a loop over rows, done all at once.

mapping    the loop that defines it, and which axes it runs over
rehearsal  trace the first row
rows       run each op of that trace on all the rows (ops/batching.py)
"""

import functools

from autograd.engine.dispatch import Function
from autograd.engine.trees import Tree


def vmap(f: Function, in_axes: Tree = 0, out_axes: Tree = 0) -> Function:
    """`f`, applied to each slice along `in_axes`, with its results stacked along `out_axes`.

    `in_axes` is an axis for all the arguments, or a tuple with one for each. None leaves an argument whole.

    >>> import numpy as np
    >>> vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """
    from autograd.transforms.vmap.mapping import mapped  # here, to keep importing quick

    if not callable(f):
        raise TypeError(f"vmap takes a function, not a {type(f).__name__}. Write vmap(f)(x).")

    @functools.wraps(f, updated=())
    def over_rows(*args: Tree, **kwargs: Tree) -> Tree:
        return mapped(f, in_axes, out_axes, args, kwargs)

    return over_rows
