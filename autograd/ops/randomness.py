"""Random numbers that compiled code draws afresh on every call."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.tensor import Primitive

sample = Primitive(
    lambda rng, *args, method, **kwargs: np.asarray(getattr(rng, method)(*args, **kwargs)), name="draw", pure=False
)


def draw(rng: np.random.Generator, method: str, *args: object, **kwargs: object) -> Any:
    """`rng.method(*args, **kwargs)` as an array, in a form that `jit` can follow.

    >>> draw(np.random.default_rng(0), "normal", size=(2, 3)).shape
    (2, 3)
    """
    return sample(rng, *args, method=method, **kwargs)
