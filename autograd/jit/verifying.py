"""Check a trace against a real eager call, in case the function could tell that it was being traced."""

from __future__ import annotations

import numpy as np

from autograd.engine.dispatch import Function
from autograd.engine.trees import Tree, leaves, rebuild
from autograd.graph import Array, Options
from autograd.jit.capture import is_array_argument
from autograd.jit.changes import Changes, saved
from autograd.jit.entry import keeps_no_graph, result_tensor
from autograd.program.program import Program, Result, Var
from autograd.tensor import Tensor


def run_and_compare(f: Function, program: Program, changes: Changes, args: tuple, kwargs: Options) -> tuple[Tree, bool]:
    """The call's result, as compiled code would hand it out, and whether it did just what the trace did."""
    holders = (
        dict(zip(program.arguments, filter(is_array_argument, leaves((args, kwargs))), strict=True)) | program.state
    )
    put_back = saved([changes], args, kwargs)
    try:
        result = f(*args, **kwargs)
    except BaseException:  # as with Ctrl-C in the middle of an update. A compiled call is all or nothing
        put_back()
        raise
    found, expected = leaves(result), leaves(program.returned)
    pairs: list[tuple] = [(holder, program.writes.get(var, var)) for var, holder in holders.items()]
    pairs += [(tensor.grad, var) for tensor, var in program.new_grads]
    if len(found) != len(expected) or not all(_agree(*pair) for pair in [*zip(found, expected, strict=True), *pairs]):
        return result, False
    return rebuild(result, map(_handed_out, found, expected)), True


def _agree(real: Array, traced: Array) -> bool:
    if isinstance(traced, Result) and isinstance(real, Tensor) != (traced.form == "tensor"):
        return False
    if not isinstance(traced, Result | Var):
        return real is traced or (type(real) is type(traced) and repr(real) == repr(traced))
    real = real.storage.read(keep=False) if isinstance(real, Tensor) else np.asarray(real)
    value = (traced.var if isinstance(traced, Result) else traced).value
    if (real.shape, real.dtype) != (value.shape, value.dtype):
        return False
    if np.array_equal(real, value) or real.dtype.kind not in "fc":
        return np.array_equal(real, value)
    # Some rules take a short cut on plain arrays, which rounds differently.
    tolerance = float(np.finfo(real.dtype).eps) ** 0.5 * np.max(abs(value), initial=0, where=np.isfinite(value))
    return np.allclose(real, value, rtol=0, atol=tolerance, equal_nan=True)


def _handed_out(real: Array, traced: object) -> Array:
    if not isinstance(traced, Result) or traced.form in ("scalar", "number"):
        return real
    if traced.form == "array":
        return np.array(real)
    grad = None if traced.finished or real.grad is None else real.grad.copy()
    return result_tensor(real.storage.read(), keeps_no_graph(traced), grad)
