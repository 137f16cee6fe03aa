"""`scipy.fft`, for `adapt`. It takes NumPy's arguments, and some more that only concern speed."""

import numpy as np
from scipy import fft

from autograd.engine.dispatch import FUNCTIONS, Function
from autograd.graph import Array


def _by_numpy(name: str) -> Function:
    def transform(x: Array, *args: Array, overwrite_x: bool = False, workers: object = None, **options: Array) -> Array:
        return getattr(np.fft, name)(x, *args[:3], **options)

    return transform


for _name in "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn".split():
    FUNCTIONS[getattr(fft, _name)] = _by_numpy(_name)
