"""The ops, a family to a file. Importing a family enters its functions in the dispatch table."""

from autograd.engine import labels  # noqa: F401
from autograd.ops import (  # noqa: F401
    assignment,
    choices,
    constants,
    decompositions,
    einsum,
    elementwise,
    indexing,
    joining,
    linalg,
    methods,
    norms,
    numerics,
    padding,
    products,
    rearranging,
    reductions,
    scans,
    shapes,
    sorting,
    special,
    statistics,
)
