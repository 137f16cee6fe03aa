"""The engine's messages. Each names the cause and the fix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from autograd.engine.runs import current_run, is_adapted, refusal

if TYPE_CHECKING:
    from autograd.tensor import Primitive

Shape = tuple[int, ...]

PICKLED = "it was pickled, which keeps its numbers but not its graph. Compute it again here"
RELEASED = (
    "its graph was released when a later backward pass ended. Compute it again, or keep the graph "
    "with backward(retain_graph=True). If it is carried from step to step as a constant, call .detach() on it"
)


class JitError(RuntimeError):
    """The function does something that compiled code could not repeat exactly."""


def leak(how: str, fix: str, to_look: str = "", adaptable: bool = False) -> TypeError:
    """`to_look` is the way to get the numbers alone. Inside a transform, that would only cut the function in two."""
    advice = f" For the numbers alone, use {to_look}." if to_look and not current_run() else ""
    return refusal(
        TypeError(
            f"{how} would lose the gradient of a Tensor that needs one. {fix}{advice}{_about_adapt() * adaptable}"
        )
    )


def _about_adapt() -> str:
    if not ((now := current_run()) and now.is_adapted):
        return " Or leave the code as it is, and wrap the function in autograd.adapt(f)."
    if now.unread:
        return f" adapt could not read {now.unread}: its source must be in a file or a notebook cell, unedited."
    return (
        " adapt can't help here: either compiled code asks for it, or Python called this function unseen, as it does "
        "__iter__ (decorate it with adapt too), or the array that is written to is a global or has another name or a "
        "view (write to a .copy())."
    )


def unlike_pandas(what: str) -> TypeError:
    fix = "Line the data up first, and pass series.to_numpy()."
    return refusal(
        TypeError(
            f"{what} gives another result in pandas, which aligns labels, skips NaN and has its own defaults. {fix}"
        )
    )


def unsupported(what: str, adaptable: bool = False) -> TypeError:
    fix = "Write it with supported functions, or give it a rule with autograd.primitive(forward, rule)."
    if adaptable and not is_adapted():
        fix += " It is written in Python, so autograd.adapt(f) may see through it."
    return refusal(
        TypeError(
            f"{what} has no gradient rule. {fix}"
            + " If no gradient should flow, pass t.detach()." * (not current_run())
        )
    )


def not_a_flag(given: object) -> TypeError:
    return TypeError(
        f"Tensor's second argument is requires_grad, True or False, not {given!r}. "
        "Give a dtype as dtype=..., and several numbers as a list."
    )


def to_ndarray() -> TypeError:
    return leak(
        "Converting to an ndarray",
        "In place of np.array(t) or np.asarray(t), write t.copy() or t. Join Tensors with np.stack([t, u]), fill "
        "np.zeros_like(t), and write array @ t for array.dot(t). SciPy, pandas and matplotlib convert what they are "
        "given.",
        "t.numpy() or t.item()",
        adaptable=True,
    )


def to_number() -> TypeError:
    return leak(
        "float(t), a function from math, % formatting or array[i] = t",
        "Use NumPy's functions (np.exp) in place of math's, and np.zeros_like(t) for an array to fill.",
        "t.item()",
        adaptable=True,
    )


def nothing_to_differentiate() -> RuntimeError:
    return RuntimeError(
        "This Tensor was not made from any Tensor that needs a gradient. Create the inputs with "
        "requires_grad=True, and compute it outside no_grad(), without .data or .detach() on the way. "
        "Update a weight in place: w -= step, not w = w - step."
    )


def not_a_scalar(shape: Shape) -> ValueError:
    return ValueError(
        f"backward() needs a scalar, but this Tensor has shape {shape}. Reduce it first, as in "
        "t.sum().backward() or t.mean().backward(), or pass a gradient of that shape."
    )


def wrong_shape(where: str, given: Shape, expected: Shape) -> ValueError:
    fix = "To clear it, write t.grad = None." if ".grad" in where and not given else "The two must match: reshape it."
    return ValueError(f"{where}: got shape {given} for a Tensor of shape {expected}. {fix}")


def wrong_rule_shape(op: Primitive, given: Shape, expected: Shape) -> ValueError:
    return ValueError(
        f"A rule of {op.name} returned shape {given} for an argument of shape {expected}. "
        "A rule must return its argument's shape, or the shape that the argument was broadcast to."
    )


def cannot_set_requires_grad(needed: bool, dtype: np.dtype) -> ValueError:
    if needed:
        return ValueError(f"A Tensor of {dtype} has no gradient. Tensor(t, requires_grad=True) makes a float64 one.")
    return ValueError("Only a leaf can stop needing a gradient. For a computed Tensor, use t.detach().")


def not_real(what: str) -> TypeError:
    return TypeError(f"{what} must be real, but is complex. Take np.real, np.imag or np.abs of it.")


def not_numbers(dtype: np.dtype) -> TypeError:
    fix = "Convert text and missing values to numbers first, for example with np.array(data, dtype=float)."
    return refusal(TypeError(f"A Tensor holds numbers, but this data has dtype {dtype}. {fix}"))


def matrix() -> TypeError:
    return refusal(TypeError("With np.matrix, * would change its meaning. Pass np.asarray(m), and multiply with @."))


def masked_array() -> TypeError:
    return refusal(TypeError("A masked array would lose its mask. Pass a.filled(0), and select with np.where."))


def add_context(error: Exception, op: Primitive, values: Sequence[object]) -> None:
    """Say which op refused which shapes, and what usually mends it."""
    shapes = [str(value.shape) for value in values if isinstance(value, (np.ndarray, np.generic))]
    listed = " and ".join(shapes[:6]) + (" and more" if len(shapes) > 6 else "")
    context = f"{op.name} of shape{'s' * (len(shapes) > 1)} {listed} failed"
    hint = op.hint
    if op.elementwise and "broadcast" in str(error):
        hint = "Counted from the right, sizes must be equal or 1: reshape an operand, or add an axis with x[:, None]."
    if type(error) in (ValueError, IndexError, TypeError, np.linalg.LinAlgError):
        error.args = (f"{context}. {hint}".rstrip() + f" ({str(error).strip()})",)
    else:
        error.add_note(f"{context}.")
