"""Writing a Tensor into a plain array. The array has to become a Tensor first, and so must have no other name."""

from collections.abc import Sequence

import numpy as np

from autograd.engine.ownership import is_unshared
from autograd.graph import Array
from autograd.transforms.adapt.substitutes import as_buffer


def make_writable(root: list, is_variable: bool, steps: Sequence[tuple[str, Array]]) -> None:
    """Replace the first ndarray on the way from `root[0]`. If anything else can reach it, leave it to refuse."""
    holder: Array = root
    key: Array = 0
    for kind, next_key in steps:
        if type(holder[key]) is np.ndarray:
            break
        holder, key = getattr(holder[key], "__dict__", {}) if kind == "attribute" else holder[key], next_key
        if not (isinstance(holder, dict) and key in holder) and not (type(holder) is list and type(key) is not slice):
            return
    if (is_variable or holder is not root) and is_unshared(holder, key, also=holder is root):  # the variable itself
        holder[key] = as_buffer(holder[key])
