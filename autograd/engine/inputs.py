"""What users hand to the engine, checked and copied: data, operands and gradients."""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from autograd import tensor as core
from autograd.engine import errors
from autograd.engine.cache import OUT, Values, unread, values_of
from autograd.engine.conjugates import conj
from autograd.engine.modes import no_grad
from autograd.engine.runs import cut
from autograd.engine.snapshots import snapshot
from autograd.graph import Array, Node, recording

IMMUTABLE = frozenset({int, float, complex, bool, str, type(None), type(...), np.float32, np.float64, np.int64, slice})


def check_dtype(dtype: np.dtype) -> None:
    if dtype.kind not in "fciub":
        raise errors.not_numbers(dtype)


def numbers(data: object, dtype: DTypeLike | None = None) -> np.ndarray:
    """A new array of numbers."""
    if type(data) is not np.ndarray and issubclass(type(data), np.ndarray) and np.ma.is_masked(data):
        raise errors.masked_array()
    array = np.array(data)
    if dtype is not None:
        if array.dtype.kind == "c" and np.dtype(dtype).kind != "c":
            raise errors.not_real(f"Data for {np.dtype(dtype)}")
        array = array.astype(dtype, copy=False)
    check_dtype(array.dtype)
    return array


def initial_array(data: object, requires_grad: bool, dtype: DTypeLike | None) -> np.ndarray:
    """What `Tensor(data, requires_grad, dtype=dtype)` holds."""
    if requires_grad not in (False, True):
        raise errors.not_a_flag(requires_grad)
    if not isinstance(data, core.Tensor):
        value = numbers(data, dtype)
        return value.astype(float) if requires_grad and value.dtype.kind not in "fc" else value
    if recording.get() and (not data.is_leaf if requires_grad else data.requires_grad):
        raise errors.leak("Tensor(t)", "Use t.copy() to keep the gradient, or t.detach() to drop it.")
    data = data.detach() if dtype is None else data.detach().astype(dtype)
    data = data.astype(float) if requires_grad and data.dtype.kind not in "fc" else data
    return (data if data.shape else data[...]).storage.read()  # a 0-d array, and not a scalar


def operand(value: Array, op: core.Primitive, keep: bool) -> Array:
    """An op's argument that is not a Tensor. With `keep`, it is safe from the user's later writes."""
    if (kind := type(value)) in IMMUTABLE:
        return value
    if kind is np.ndarray:
        if value.dtype.kind not in "fciub" and op.rules:
            raise errors.not_numbers(value.dtype)
        return snapshot(value) if keep else value
    if isinstance(value, np.generic):
        if op.rules:
            check_dtype(np.asarray(value).dtype)
        return value
    if isinstance(value, (list, range)) or hasattr(value, "__array__") or (op.elementwise and isinstance(value, tuple)):
        if op.elementwise and isinstance(value, np.matrix):
            raise errors.matrix()
        return snapshot(numbers(value)) if keep else numbers(value)
    return copy.deepcopy(value) if keep and isinstance(value, (tuple, dict)) else value


def as_tensor(value: Array, node: Node | None = None, wrap: Callable[..., Array] | None = None) -> Array:
    """A value from the graph as a Tensor made by `node`. An option, such as a slice, stays as it is."""
    if type(value) is np.ndarray:
        return (wrap or core.wrap)(value, node)
    if isinstance(value, core.Tensor):
        return core.wrap(value.storage.read(), node) if node else value
    if isinstance(value, tuple) and hasattr(value, "shape") and node is None:  # an op's several outputs
        return type(value)(map(as_tensor, value))
    is_array = isinstance(value, (np.ndarray, np.generic)) or node is not None
    return (wrap or core.wrap)(value, node) if is_array else value


def as_tensors(node: Node, tied: bool = True) -> Values:
    """A node's `out` and `args`, with a Tensor for each that its rules read. Unless `tied`, they are constants."""
    (out, args), ignored = values_of(node), unread(node.op, node.parents)
    parents, tensors = node.parents if tied else {}, [*args]
    for i, arg in enumerate(args):
        if i not in ignored:
            tensors[i] = as_tensor(arg, parents.get(i))
    if OUT not in ignored:
        out = as_tensor(out, node, node.op.wrap) if tied else as_tensor(out)
    return out, tensors


def start_of_pass(tensor: core.Tensor, gradient: object) -> tuple[Node, Array]:
    """The node that a backward pass starts from, and its gradient."""
    value = tensor.storage.read(keep=False)
    if tensor.node is None:
        raise errors.nothing_to_differentiate()
    if gradient is not None:
        return tensor.node, conj(as_gradient(gradient, tensor, "backward(gradient)"))
    if value.size != 1:
        raise errors.not_a_scalar(tensor.shape)
    return tensor.node, unit_seed(value)


def unit_seed(y: Array) -> Array:
    """The gradient of a one-element `y` for itself. Arithmetic is quicker on a scalar than on a 0-d array."""
    if y.dtype.kind == "c":
        raise errors.not_real("A loss")
    return np.ones(y.shape, y.dtype) if y.ndim else y.dtype.type(1)


def as_gradient(gradient: object, of: core.Tensor, where: str) -> Array:
    """A private copy of a gradient that the user supplied."""
    is_tensor = isinstance(gradient, core.Tensor)
    array = gradient.detach().astype(of.dtype).numpy() if is_tensor else numbers(gradient, of.dtype)  # type: ignore[attr-defined]
    if array.shape != of.shape:
        raise errors.wrong_shape(where, array.shape, of.shape)
    return array


def new_grad(gradient: object, of: core.Tensor) -> Array:
    """What `t.grad = gradient` stores. `t.grad *= 2` ends by assigning the array to itself."""
    return gradient if gradient is of.grad else as_gradient(gradient, of, "t.grad = gradient")


def writable_array(tensor: core.Tensor) -> Array:
    return core.interpreter.get().storage_of(cut(tensor) if tensor.node else tensor).lend()


def replace_data(tensor: core.Tensor, data: Array) -> None:
    if data is tensor.storage.value:  # the second half of `t.data -= step`
        return
    if np.shape(data) != tensor.shape:
        raise errors.wrong_shape("t.data = array", np.shape(data), tensor.shape)
    with no_grad():
        tensor[...] = data
