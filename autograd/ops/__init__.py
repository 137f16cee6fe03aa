"""The ops, a family to a file. Importing a family enters its functions in the dispatch table."""

from autograd.engine import labels  # noqa: F401
from autograd.engine.dispatch import ON_DEMAND
from autograd.ops import (  # noqa: F401
    assignment,
    choices,
    complexes,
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
    ties,
)

ON_DEMAND.update(
    {
        "numpy": [f"{__name__}.{family}" for family in ("eigenproblems", "grids", "tallies")],
        "numpy.fft": [f"{__name__}.fourier"],
        **{
            f"scipy.{part}": [f"{__name__}.scipy.{part}"]
            for part in ("special", "fft", "integrate", "linalg", "sparse", "stats")
        },
    }
)
