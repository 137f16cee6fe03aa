"""`pad`, one axis at a time, so that a corner is the padding of the padding."""

from typing import Any

import numpy as np

from autograd.engine.dispatch import UnsupportedOption, implements
from autograd.graph import Array, Options
from autograd.ops.arguments import as_array, as_dtype
from autograd.ops.indexing import scatter
from autograd.ops.shapes import part, spread

STATISTICS: Options = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
COPYING = ("edge", "wrap", "reflect", "symmetric")
OPTIONS = {  # each mode's keyword, with its default
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(STATISTICS, ("stat_length", None)),
    **dict.fromkeys(("reflect", "symmetric"), ("reflect_type", "even")),
    **dict.fromkeys(("edge", "wrap", "empty"), (None, 0)),
}


def _odd_reflection(inward: Array, axis: int, width: int, skip: int) -> Array:
    """Turn the array about its end. If it is too short, turn the result about its own end, and so on."""
    pieces = []
    while width > 0:
        outward = 2 * part(inward, axis, slice(1)) - inward
        pieces.append(part(outward, axis, slice(skip, skip + width)))
        inward, width = np.flip(outward, axis), width - pieces[-1].shape[axis]
    return np.concatenate(pieces, axis)


def _border(inward: Array, axis: int, width: int, mode: str, option: Array) -> Array:
    """The padding at one end. Along `axis`, both it and `inward` start at that end."""
    shape = (*inward.shape[:axis], width, *inward.shape[axis + 1 :])
    if mode == "constant":
        return spread(option, shape=shape)
    if mode == "linear_ramp":
        ramp = np.linspace(option, part(inward, axis, 0), width, endpoint=False, dtype=inward.dtype, axis=axis)
        return np.flip(ramp, axis)
    if mode in STATISTICS:
        value = STATISTICS[mode](part(inward, axis, slice(option)), axis, keepdims=True)
        return spread(value if inward.dtype.kind in "fc" else np.round(value), shape=shape)
    return _odd_reflection(inward, axis, width, skip=int(mode == "reflect"))


def _widths(pad_width: Array, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        widths = np.zeros((ndim, 2), int)
        for axis, width in pad_width.items():
            widths[axis] = width
    else:
        widths = np.asarray(pad_width)
    if widths.dtype.kind not in "iu":
        raise TypeError(f"pad_width must hold integers, not {widths.dtype}.")
    if (widths < 0).any():
        raise ValueError("pad_width can't be negative. To crop an array, slice it.")
    return np.broadcast_to(widths, (ndim, 2)).tolist()


@implements(np.pad)
def pad(array: Array, pad_width: Array, mode: Any = "constant", **kwargs: object) -> Array:
    if mode not in OPTIONS:
        raise UnsupportedOption(f"mode={mode!r}")
    keyword, default = OPTIONS[mode]
    if unknown := set(kwargs) - {keyword}:
        raise ValueError(f"pad with mode={mode!r} takes no {', '.join(sorted(unknown))}.")
    option, widths = kwargs.get(keyword or "", default), _widths(pad_width, array.ndim)
    if mode in ("constant", "empty") and isinstance(option, (int, float)) and option == 0:
        inside = [slice(before, before + n) for n, (before, _) in zip(array.shape, widths, strict=True)]
        shape = tuple(n + sum(pair) for n, pair in zip(array.shape, widths, strict=True))
        return scatter(array, *inside, lengths=(array.ndim,), shape=shape)
    options = np.broadcast_to(as_array(option), (array.ndim, 2))
    if mode in STATISTICS and option is not None:
        options = np.round(options).astype(int)
        if (options < 0).any():
            raise ValueError("stat_length can't be negative.")
    for axis, (before, after) in enumerate(widths):
        n = array.shape[axis]
        if not before + after:
            continue
        if n == 0 and mode != "constant":
            raise ValueError(f"Axis {axis} is empty, so only mode='constant' can pad it.")
        if mode in COPYING and (option != "odd" or n == 1):
            array = part(array, axis, np.pad(np.arange(n), (before, after), mode))
            continue
        left = [np.flip(_border(array, axis, before, mode, options[axis, 0]), axis)] if before else []
        right = [_border(np.flip(array, axis), axis, after, mode, options[axis, 1])] if after else []
        array = np.concatenate([as_dtype(piece, array.dtype) for piece in (*left, array, *right)], axis)
    return array.copy()
