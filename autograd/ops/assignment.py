"""Writing to a Tensor: `t[i] = v`, `t += v` and `out=`. Each is recorded as a new value for `t`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from autograd import errors, snapshots
from autograd.dispatch import FUNCTIONS, describe, implements
from autograd.graph import Array, mode
from autograd.ops.constants import needs_gradient, on_values, without_a_rule
from autograd.ops.indexing import (
    ASSIGN_HINT,
    ASSIGN_RULES,
    assign,
    assign_in_place,
    is_basic,
    may_forget,
    parts_of,
    was_assigned,
)
from autograd.tensor import Primitive, Tensor, wrap
from autograd.views import View

_assign_in_place = Primitive(assign_in_place, *ASSIGN_RULES, name="assign", selects=True, hint=ASSIGN_HINT)


def _check_writable(target: Tensor, values: Any) -> None:
    if not mode.recording:
        return
    base = target.base if isinstance(target, View) else target
    if base.node and not base.is_computed():
        raise RuntimeError(
            "A leaf that needs a gradient can't be changed while ops are recorded. For an update, write "
            "`with no_grad(): p -= lr * p.grad`. To differentiate through the change, make it on t.copy()."
        )
    if base.node and isinstance(target, View) and not target.recorded:
        raise RuntimeError("This view was taken under no_grad(), so a write to it can't be recorded. Take it again.")
    if target.dtype.kind != "f" and needs_gradient(values):
        raise errors.leak(f"Writing into a Tensor of {target.dtype}", "Create the target with dtype=float.")


def _become(target: Tensor, result: Array) -> None:
    if not isinstance(result, Tensor):
        result = Tensor(result)
    target.overwrite(result.frozen(), result.node if mode.recording else target.node)


@implements(operator.setitem)
def setitem(target: Tensor, index: Any, values: Any) -> None:
    index = parts_of(index)
    if isinstance(values, (list, tuple)):
        values = np.stack(values) if any(isinstance(item, Tensor) for item in values) else np.array(values)
    if np.iscomplexobj(values):
        raise errors.not_real(np.dtype(complex))
    _check_writable(target, values)
    is_own_view = isinstance(values, View) and values.base is target and values.recorded
    if is_own_view and is_basic(index) and values.index == index:
        return  # the second half of `t[i] += v`, whose first half wrote through the view
    if isinstance(target, View) and target.is_wide() and may_forget(target):
        places = target.locate(index, writing=True)
        target.let_go()
        target.base[places] = values
    elif not mode.tracer and not needs_gradient((target, values)):
        operands = [part.peek() if isinstance(part, Tensor) else part for part in (values, *index)]
        assign_in_place(target.data, *operands)
    elif may_forget(target):
        # No rule reads the target's numbers, so a loop that fills it need not copy it at each turn.
        if isinstance(values, Tensor):
            values.frozen()
        target.frozen()
        op = _assign_in_place if target.owns_value() and not target.is_exposed() else assign
        result = op(target, values, *index)
        result.node.args[0] = result.node.out = snapshots.blank(target.shape, target.dtype)
        _become(target, result)
    else:
        _become(target, assign(target, values, *index))


@implements("in place")
def in_place(ufunc: np.ufunc, target: Tensor, other: Any) -> Tensor:
    result = FUNCTIONS[ufunc](target, other)
    return result if _is_scalar(target) else _store(target, result, ufunc.__name__)


def _is_scalar(target: Tensor) -> bool:
    """Whether NumPy would have an immutable scalar here, and not a 0-d array."""
    if target.shape or isinstance(target, View):
        return False
    if target.node:
        return target.is_computed() and not was_assigned(target)
    return isinstance(target.peek(), np.generic)


@implements("out")
def _store(target: Tensor, result: Array, what: str) -> Tensor:
    _check_writable(target, result)
    if result.shape != target.shape:
        raise ValueError(
            f"{what} in place gives shape {result.shape}, which does not fit the target's {target.shape}. "
            "Write t = t + x, not t += x, for a result of a new shape."
        )
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"{what} in place gives {result.dtype}, but the target holds {target.dtype}. Make it float.")
    if result.shape and target.peek().flags.c_contiguous:  # any other layout has to be kept
        _become(target, result.astype(target.dtype, copy=False))
    else:
        target[...] = result
    return target


@implements("ufunc options")
def ufunc_with_options(ufunc: np.ufunc, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    what = describe(ufunc)
    (out, *_), ours = kwargs.get("out", [None]), FUNCTIONS.get(ufunc)
    if isinstance(out, Tensor) and kwargs.keys() <= {"out", "where"}:
        with np.errstate(all="ignore" if "where" in kwargs else None):  # what is left out must not warn
            result = ufunc(*args)
        return _store(out, np.where(kwargs["where"], result, out) if "where" in kwargs else result, what)
    if isinstance(ours, Primitive) and not ours.rules:
        return on_values(ufunc, args, kwargs)
    if out is not None and not isinstance(out, Tensor):
        if needs_gradient(args):
            raise errors.leak(
                f"Writing {what} into an ndarray (array += t, or out=array)",
                "Write array = array + t, or start from np.zeros_like(t).",
            )
        if mode.tracer:
            mode.tracer.refuse(
                "writes into a local or captured ndarray",
                "Write a = a + x, start from np.zeros_like(x), or keep lasting state in a Tensor.",
            )
    elif ours and hasattr(ours, "__kwdefaults__") and set(kwargs) <= set(ours.__kwdefaults__ or ()):
        return ours(*args, **kwargs)
    options = ", ".join(f"{key}=" for key in kwargs)
    return without_a_rule(ufunc, args, kwargs, f"{what} with {options}" if ours else what)


@implements(np.zeros_like, np.empty_like)
def zeros_like(
    a: Tensor, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Tensor:
    value = np.zeros_like(a.peek(), dtype, order, shape=shape, device=device)
    snapshots.check_dtype(value.dtype)
    return wrap(mode.tracer.adopt(value, like=a) if mode.tracer else value)


@implements(np.full_like)
def full_like(
    a: Tensor,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tensor:
    result = zeros_like(a, dtype, order, subok, shape, device=device)
    result[...] = fill_value
    return result


@implements(np.ones_like)
def ones_like(
    a: Tensor, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Tensor:
    return full_like(a, 1, dtype, order, subok, shape, device=device)
