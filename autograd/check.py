"""`gradcheck`: compare the engine's gradients with central differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.graph import no_grad
from autograd.tensor import Tensor
from autograd.transforms import jacobian


def gradcheck(f: Callable[..., Any], *arrays: Any, eps: float = 1e-6, rtol: float = 1e-5, atol: float = 1e-7) -> bool:
    """Check every derivative of `f` at `arrays`, in float64, or raise AssertionError."""
    points = [Tensor(array.detach() if isinstance(array, Tensor) else array, dtype=float).numpy() for array in arrays]

    def value() -> np.ndarray:
        return Tensor(f(*map(Tensor, points))).numpy()

    with no_grad():
        for k, point in enumerate(points):
            exact = jacobian(f, k)(*map(Tensor, points))
            for element in np.ndindex(point.shape):
                centre = point[element]
                point[element] = centre + eps
                above = value()
                point[element] = centre - eps
                below = value()
                point[element] = centre
                numeric, ours = (above - below) / (2 * eps), exact[(..., *element)]
                for output in np.argwhere(~np.isclose(ours, numeric, rtol, atol)):
                    raise AssertionError(
                        f"argument {k}, element {element}: the rules give {ours[tuple(output)]}, "
                        f"finite differences give {numeric[tuple(output)]}"
                    )
    return True
