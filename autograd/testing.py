"""Property tests for an op of your own: Hypothesis strategies for its inputs, and `check_op`.

>>> from hypothesis import given
>>> @given(broadcastable(2))
... def test_product(operands):
...     check_op(np.multiply, *operands)
>>> test_product()
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from autograd.engine.dispatch import Function
from autograd.engine.trees import leaves
from autograd.graph import Array
from autograd.tensor import Tensor
from autograd.transforms.checking import gradcheck
from autograd.transforms.derivatives import vjp

try:
    from hypothesis import strategies as st
    from hypothesis.extra import numpy as hnp
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("autograd.testing needs Hypothesis: pip install hypothesis") from error

__all__ = ["arrays", "axes", "broadcastable", "check_op", "shapes"]

Shape = tuple[int, ...]
FLOATS = (np.float64, np.float32)

# All the arrays of an example come from one generator, so that no two of them tie.
_generators = st.shared(st.integers(0, 2**32 - 1).map(np.random.default_rng), key="autograd.testing")


def shapes(min_dims: int = 0, max_dims: int = 3, min_side: int = 0, max_side: int = 3) -> st.SearchStrategy[Shape]:
    """Small shapes, 0-d and empty ones among them."""
    sides = st.sampled_from(range(max_side, min_side - 1, -1))  # from the top: an empty array shows few faults
    return st.lists(sides, min_size=min_dims, max_size=max_dims).map(tuple)


def axes(ndim: int) -> st.SearchStrategy:
    """What a reduction takes as `axis`: None, an integer or a tuple, negative ones too."""
    return st.none() | (st.integers(-ndim, ndim - 1) if ndim else st.nothing()) | hnp.valid_tuple_axes(ndim)


@st.composite
def arrays(
    draw: st.DrawFn, shape: Array = None, low: float = -2, high: float = 2, dtypes: Sequence[DTypeLike] = FLOATS
) -> Array:
    """Arrays of `shape`, a tuple or a strategy, spread over (low, high).

    The elements are random, so they miss the ties and kinks at which finite differences mean nothing.
    """
    if not isinstance(shape, tuple):
        shape = draw(shapes() if shape is None else shape)
    dtype = draw(st.sampled_from(dtypes))
    return np.asarray(_uniform(draw(_generators), np.empty(shape, dtype), low, high), dtype)


def _uniform(rng: np.random.Generator, like: Array, low: float = -1, high: float = 1) -> np.ndarray:
    real = rng.uniform(low, high, np.shape(like))
    return real + 1j * rng.uniform(low, high, np.shape(like)) if np.iscomplexobj(like) else real


@st.composite
def broadcastable(
    draw: st.DrawFn, count: int, low: float = -2, high: float = 2, dtypes: Sequence[DTypeLike] = FLOATS
) -> Array:
    """Tuples of `count` arrays that broadcast together."""
    full = draw(shapes())
    tails = [full[draw(st.integers(0, len(full))) :] for _ in range(count)]
    stretched = [tuple(draw(st.sampled_from([side, side, 1])) for side in tail) for tail in tails]
    return tuple(draw(arrays(shape, low, high, dtypes)) for shape in stretched)


def check_op(f: Function, *operands: Array, order: int = 2) -> None:
    """Check `f` at `operands`, or raise AssertionError. Integer and boolean operands are held constant.

    On Tensors, `f` must give what it gives on ndarrays. Each gradient must have its operand's shape and dtype,
    be independent of all else, and match finite differences. So must second derivatives, unless `order` is 1.
    """
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}.")
    given = [Tensor(operand).numpy() for operand in operands]
    tensors = [Tensor(x, requires_grad=x.dtype.kind in "fc") for x in given]
    result = f(*tensors)
    _check_values(result, f(*[x.copy() for x in given]), given)
    floats = {k: x for k, x in enumerate(given) if x.dtype.kind in "fc"}
    if not floats or not leaves(result):
        return

    def of_floats(*values: Array) -> list[Array]:
        chosen = dict(zip(floats, values, strict=True))
        return leaves(f(*[chosen[k] if k in chosen else Tensor(x) for k, x in enumerate(given)]))

    gradcheck(of_floats, *floats.values())
    rng = np.random.default_rng(0)
    weights = [_uniform(rng, y) for y in leaves(result)]
    _check_gradients(of_floats, [tensors[k] for k in floats], leaves(result), weights)
    if order == 2:
        _check_second_derivatives(of_floats, list(floats.values()), weights, rng)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _assert_close(got: Array, expected: Array, sources: list[Array], what: str) -> None:
    """Equal, but for the rounding of the narrowest float on the way."""
    precision = max([np.finfo(x.dtype).eps for x in (expected, *sources) if x.dtype.kind in "fc"], default=0.0)
    tolerance = float(precision) ** 0.6
    largest = np.max(np.abs(expected + 0.0), initial=1, where=np.isfinite(expected))
    if not np.allclose(got, expected, rtol=0, atol=tolerance * largest, equal_nan=True):
        raise AssertionError(f"{what}:\n{got}\nis not\n{expected}")


def _check_values(result: Array, expected: Array, operands: list[np.ndarray]) -> None:
    if isinstance(expected, (list, tuple)) or isinstance(result, (list, tuple)):
        kinds = [(type(x).__name__, getattr(x, "_fields", None)) for x in (result, expected)]
        _require(kinds[0] == kinds[1], f"Tensors give a {kinds[0][0]}, but ndarrays give a {kinds[1][0]}")
        _require(len(result) == len(expected), f"Tensors give {len(result)} results, ndarrays {len(expected)}")
        for pair in zip(result, expected, strict=True):
            _check_values(*pair, operands)
        return
    got, expected = result.numpy() if isinstance(result, Tensor) else np.asarray(result), np.asarray(expected)
    same = (got.shape, got.dtype) == (expected.shape, expected.dtype)
    _require(same, f"Tensors give {got.dtype} of shape {got.shape}, ndarrays {expected.dtype} of {expected.shape}")
    _assert_close(got, expected, operands, "The value on Tensors differs from that on ndarrays")


def _check_gradients(f: Function, inputs: list[Tensor], outputs: list[Array], weights: list[Array]) -> None:
    """`backward`, in the operands' own dtypes and after a write to each, against the pass that gradcheck saw."""
    recorded = [(y, w) for y, w in zip(outputs, weights, strict=True) if isinstance(y, Tensor) and y.requires_grad]
    if not recorded:
        return
    expected = vjp(f, *[x.numpy().astype(np.promote_types(x.dtype, float)) for x in inputs])[1](weights)
    loss: Array = sum(np.sum(y * np.conj(w)).real for y, w in recorded)
    for x in inputs:
        x.data[...] = np.nan
    loss.backward()
    others = [x.data for x in (*inputs, *[y for y, _ in recorded])]
    for k, (x, wide) in enumerate(zip(inputs, expected, strict=True)):
        gradient, what = np.zeros(x.shape, x.dtype) if x.grad is None else x.grad, f"The gradient of argument {k}"
        _require(type(gradient) is np.ndarray and gradient.flags.writeable, f"{what} is not a writable ndarray")
        _require((gradient.shape, gradient.dtype) == (x.shape, x.dtype), f"{what} lacks its shape or dtype")
        _require(not any(np.shares_memory(gradient, other) for other in others), f"{what} shares its memory")
        _assert_close(gradient, wide, others, f"{what} changes with the dtype, or with a write to the operands")
        others.append(gradient)


def _check_second_derivatives(f: Function, points: list[Array], weights: list[Array], rng: np.random.Generator) -> None:
    """Differentiate the backward pass, with each operand and the incoming gradient moved along a random line."""
    lines, probes, turns = ([_uniform(rng, x) for x in xs] for xs in (points, points, weights))

    def probed_gradient(*distances: Array) -> Array:
        moved = [x + t * line for x, t, line in zip(points, distances[:-1], lines, strict=True)]
        pullback = vjp(f, *moved)[1]
        gradients = pullback([w + distances[-1] * turn for w, turn in zip(weights, turns, strict=True)])
        return sum(np.sum(g * probe).real for g, probe in zip(gradients, probes, strict=True))

    try:
        gradcheck(probed_gradient, *[0.0] * (len(points) + 1))
    except AssertionError as error:
        raise AssertionError(f"A second derivative is wrong (the last argument is g): {error}") from None
