"""Writing to a Tensor: `t[i] = v`, `t += v` and `out=`. Each is recorded as a new value for `t`."""

import operator

import numpy as np

from autograd.engine import errors
from autograd.engine.cache import IN_PLACE, is_as_made
from autograd.engine.dispatch import FUNCTIONS, describe, implements
from autograd.engine.inputs import check_dtype
from autograd.engine.runs import is_adapted
from autograd.engine.trees import tree_map
from autograd.engine.views import View, base_of, is_scalar, overwrite
from autograd.graph import Array, Options, recording
from autograd.ops.arguments import DType, Sizes, as_array, as_float
from autograd.ops.constants import needs_gradient, on_values, without_a_rule
from autograd.ops.indexing import FEW, add_at, assign, is_basic, parts_of
from autograd.ops.ties import TIES_COUNT_AS
from autograd.tensor import Primitive, Tensor, wrap

_OVERWRITING = {op: op.but(forward=IN_PLACE[op.like]) for op in (assign, add_at)}


def _check_writable(target: Tensor, values: object) -> None:
    if not recording.get():
        return
    base = base_of(target)
    if base.node and base.is_leaf:
        raise RuntimeError(
            "A leaf that needs a gradient can't be changed while ops are recorded. For an update, write "
            "`with no_grad(): p -= lr * p.grad`. To differentiate through the change, make it on t.copy()."
        )
    if base.node and isinstance(storage := target.storage, View) and not storage.is_recorded:
        raise RuntimeError("This view was taken under no_grad(), so a write to it can't be recorded. Take it again.")
    if base._storage.is_lent and is_adapted() and needs_gradient(values) and not base.node:
        base._storage.read()  # notices if the array has been let go
        if base._storage.is_lent:
            raise errors.leak(
                "Writing into an array that compiled code has kept a view of", "Hand that code a .copy()."
            )
    if target.dtype.kind not in "fc" and needs_gradient(values):
        raise errors.leak(f"Writing into a Tensor of {target.dtype}", "Create the target with dtype=float.")


def _become(target: Tensor, result: Array) -> None:
    if not isinstance(result, Tensor):
        result = Tensor(result)
    overwrite(target, result.storage.read(), result.node if recording.get() else target.node)


def update(op: Primitive, target: Tensor, *operands: Array, **options: object) -> None:
    """`target = op(target, ...)`. It writes over the old numbers if it can, so that a loop that fills rows is O(n)."""
    is_recorded = needs_gradient((target, operands[0]))
    for x in operands:
        if isinstance(x, Tensor):
            x.storage.refresh()  # a view of the target takes hold of its numbers now, and so keeps them
    storage = target.storage
    if storage.is_lent and not is_recorded:
        values = [x.storage.read(keep=False) if isinstance(x, Tensor) else x for x in operands]
        IN_PLACE[op.like](storage.lend(), *values, **options)
        return
    # A graph needs the old numbers unless it can compute them again.
    can_replay = target.size > FEW and target.node and target.node.parents and is_as_made(target)
    may_overwrite = storage.is_private() and (can_replay or not is_recorded)
    result = (_OVERWRITING[op] if may_overwrite else op)(target, *operands, **options)
    if result.node:
        result.node.op = op
    _become(target, result)


@implements(operator.setitem)
def setitem(target: Tensor, index: object, values: Array) -> None:
    parts, storage = parts_of(index), target.storage
    if isinstance(values, (list, tuple)):
        values = as_array(values)
    _check_writable(target, values)
    source = values.storage if isinstance(values, Tensor) else None
    if (
        type(source) is View
        and source.base is target
        and source.is_recorded
        and is_basic(parts)
        and source.index == parts
    ):
        return  # the second half of `t[i] += v`, whose first half wrote through the view
    if type(storage) is View and storage.is_wide() and target.size > FEW:
        places = storage.locate(parts, writing=True)
        storage.let_go()
        storage.base[places] = values
    else:
        update(assign, target, values, *parts)


@implements("at")
def at(ufunc: np.ufunc, target: Array, index: object, *values: Array) -> None:
    """`ufunc.at`, which NumPy lets write even to a read-only array."""
    parts, what = parts_of(index), f"{describe(ufunc)}.at"
    if not isinstance(target, Tensor):
        if needs_gradient(values):
            raise errors.leak(f"{what} on an ndarray", "Start from np.zeros_like(t).", adaptable=True)
        ufunc.at(target, *tree_map(_as_ndarray, (parts, *values)))
        return
    _check_writable(target, values)
    if ufunc in (np.add, np.subtract) and target.dtype.kind in "fc":
        (added,) = map(as_array, values)
        update(add_at, target, added if ufunc is np.add else -as_float(added), *parts, lengths=(len(parts),))
        return

    def on_a_copy(array: np.ndarray, *rest: Array) -> np.ndarray:
        ufunc.at(array := np.array(array), *rest)
        return array

    target[...] = without_a_rule(on_a_copy, (target, parts, *values), {}, what)


def _as_ndarray(x: object) -> Array:
    return x.storage.reveal(np.array, "a write into a local or captured ndarray") if isinstance(x, Tensor) else x


@implements("in place")
def in_place(ufunc: np.ufunc, target: Tensor, other: object) -> Tensor:
    result = FUNCTIONS[ufunc](target, other)
    return result if is_scalar(target) else _store(target, result, ufunc.__name__)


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
    if result.shape and target.storage.read(keep=False).flags.c_contiguous:  # any other layout has to be kept
        _become(target, result.astype(target.dtype, copy=False))
    else:
        target[...] = result
    return target


@implements("ufunc options")
def ufunc_with_options(ufunc: np.ufunc, args: tuple, kwargs: Options) -> Array:
    what = describe(ufunc)
    (out, *_), ours = kwargs.get("out", [None]), FUNCTIONS.get(ufunc)
    if ours and kwargs.keys() == {"dtype"} and np.dtype(kwargs["dtype"] or bool).kind in "fc":
        return ufunc(*[as_array(x).astype(kwargs["dtype"], casting="same_kind", copy=False) for x in args])
    if isinstance(out, Tensor) and kwargs.keys() <= {"out", "where", "casting"}:
        with np.errstate(all="ignore" if "where" in kwargs else None):  # what is left out must not warn
            result = ufunc(*args)
        return _store(out, np.where(kwargs["where"], result, out) if "where" in kwargs else result, what)
    if ufunc in (*TIES_COUNT_AS, np.signbit) or (isinstance(ours, Primitive) and not ours.rules):
        return on_values(ufunc, args, kwargs)
    if out is not None and not isinstance(out, Tensor):
        if needs_gradient(args):
            raise errors.leak(
                f"Writing {what} into an ndarray (array += t, or out=array)",
                "Write array = array + t, or start from np.zeros_like(t).",
                adaptable=True,
            )
        return ufunc(*map(_as_ndarray, args), **kwargs)
    if ours and hasattr(ours, "__kwdefaults__") and set(kwargs) <= set(ours.__kwdefaults__ or ()):
        return ours(*args, **kwargs)
    options = ", ".join(f"{key}=" for key in kwargs)
    return without_a_rule(ufunc, args, kwargs, f"{what} with {options}" if ours else what)


def _filled_like(a: Tensor, dtype: DType, order: Array, shape: Sizes, device: Array) -> Tensor:
    value = np.zeros_like(a.storage.read(keep=False), dtype, order, shape=shape, device=device)
    check_dtype(value.dtype)
    return wrap(value, kind=type(a) if a._stands_in else Tensor)


@implements(np.zeros_like, np.empty_like)
def zeros_like(
    a: Tensor, dtype: DType = None, order: str = "K", subok: bool = True, shape: Sizes = None, *, device: object = None
) -> Tensor:
    return _filled_like(a, dtype, order, shape, device)


@implements(np.full_like)
def full_like(
    a: Tensor,
    fill_value: Array,
    dtype: DType = None,
    order: str = "K",
    subok: bool = True,
    shape: Sizes = None,
    *,
    device: object = None,
) -> Tensor:
    result = _filled_like(a, dtype, order, shape, device)
    result[...] = fill_value
    return result


@implements(np.ones_like)
def ones_like(
    a: Tensor, dtype: DType = None, order: str = "K", subok: bool = True, shape: Sizes = None, *, device: object = None
) -> Tensor:
    return full_like(a, 1, dtype, order, subok, shape, device=device)
