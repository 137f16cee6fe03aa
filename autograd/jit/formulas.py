"""Which instructions a Numba kernel takes on, and how it computes one element of each."""

from typing import Any

import numpy as np

from autograd.ops.indexing import scatter
from autograd.program.notation import numpy_name
from autograd.program.program import Instruction, Var, guard

ARITHMETIC = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "square": "{0} * {0}",
    "absolute": "abs({0})",
    "sqrt": "np.sqrt({0})",
    "sign": "np.sign({0})",
    "maximum": "{0} if ({0} > {1}) | ({0} != {0}) else {1}",
    "minimum": "{0} if ({0} < {1}) | ({0} != {0}) else {1}",
    "isnan": "{0} != {0}",
    "isinf": "abs({0}) == np.inf",
}
COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
LOGIC = {"bitwise_and": "{0} & {1}", "bitwise_or": "{0} | {1}", "invert": "not {0}"}
TRANSCENDENTAL = {"exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "power"}
# A reduction -> where it starts, and how it takes in an element.
REDUCTIONS = {
    "sum": ("0", "{0} + {1}"),
    "max": ("-np.inf", ARITHMETIC["maximum"]),
    "min": ("np.inf", ARITHMETIC["minimum"]),
    "any": ("False", "{0} | ({1} != 0)"),
    "count_nonzero": ("0", "{0} + ({1} != 0)"),
}
BLAS = "gemm"

# Past these sizes NumPy's vector code, or its threads, win back the cost of leaving the kernel.
MAX_TRANSCENDENTAL = 128
MAX_PRODUCT_IN_LOOPS = 512  # multiplications
MAX_PRODUCT = 262_144  # below this BLAS uses one thread, so SciPy's pool never fights NumPy's
MAX_SERIAL = 4096  # elements reduced along contiguous rows, each waiting for the one before
MAX_FLOAT32_SUM = 512  # terms added in a row; NumPy adds in pairs, and so rounds less


def kind_of(step: Instruction) -> str:
    """NumPy's name for what an instruction computes, which the tables above go by."""
    return {guard: "guard", scatter: "scatter"}.get(step.op) or numpy_name(step.op) or ""


def is_product(step: Instruction) -> bool:
    return kind_of(step) in ("dot", "matmul")


def reduced_axes(step: Instruction) -> set[int]:
    axis, ndim = step.kwargs.get("axis"), len(step.args[0].shape)
    return set(range(ndim)) if axis is None else {a % ndim for a in np.atleast_1d(axis).tolist() if ndim}


def operand_dtypes(step: Instruction) -> Any:
    if step.is_ufunc:
        return step.loop_dtypes
    if kind_of(step) == "where":
        return np.dtype(bool), step.out.dtype, step.out.dtype
    return [step.args[0].dtype] * len(step.args)


def formula(step: Instruction) -> str | None:
    """An expression in the operands {0}, {1}, ..., or None to leave the instruction to NumPy."""
    kind, arrays = kind_of(step), [var.value for var in (*step.reads, step.out)]
    if not all(hasattr(x, "dtype") and x.size and x.dtype.char in "fd?lqiB" and x.dtype.isnative for x in arrays):
        return None
    if kind == "scatter":
        return "{0} + {1}" if len(step.reads) == len(step.kwargs["lengths"]) and _one_dtype(arrays) else None
    if not all(isinstance(x, Var | float) or (isinstance(x, int) and abs(x) < 2**31) for x in step.args):
        return None
    if kind == "guard":
        return "{0} != {1}"
    if step.is_ufunc:
        return _of_ufunc(step)
    is_float = step.out.dtype.kind == "f"
    if kind in REDUCTIONS and len(step.args) == 1 and step.kwargs.keys() <= {"axis", "keepdims"}:
        x = step.args[0].value
        inner = min(range(x.ndim), key=lambda axis: abs(x.strides[axis]) if x.shape[axis] > 1 else np.inf, default=0)
        drifts = kind == "sum" and x.itemsize < 8 and x.size > MAX_FLOAT32_SUM * step.out.value.size
        too_long = inner in reduced_axes(step) and (x.size > MAX_SERIAL or drifts)
        fits = not too_long if is_float else kind in ("any", "count_nonzero")
        return REDUCTIONS[kind][1] if fits else None
    if is_product(step) and is_float and _one_dtype(arrays) and all(x.ndim <= 2 for x in arrays):
        work = step.out.value.size * arrays[0].shape[-1]
        thin = step.out.value.size == max(step.out.shape, default=1)
        if work <= (MAX_SERIAL if thin else MAX_PRODUCT_IN_LOOPS):
            return "{0} + {1} * {2}"
        return BLAS if work <= MAX_PRODUCT and not thin else None
    if kind == "where":
        return "{1} if {0} else {2}"
    is_exact = kind == "astype" and (is_float or np.can_cast(arrays[0].dtype, step.out.dtype) or step.out.dtype == bool)
    return "{0}" if kind == "copy" or is_exact or (kind == "concatenate" and _one_dtype(arrays)) else None


def _of_ufunc(step: Instruction) -> str | None:
    kind, computes_in = kind_of(step), {dtype.kind for dtype in step.loop_dtypes}
    if kind in COMPARISONS and not (computes_in == {"u"} and len(step.reads) == 1):
        return f"{{0}} {COMPARISONS[kind]} {{1}}"
    if kind in TRANSCENDENTAL and step.out.dtype.kind == "f" and step.out.value.size <= MAX_TRANSCENDENTAL:
        return "{0} ** {1}" if kind == "power" else f"np.{kind}({{0}})"
    return ARITHMETIC.get(kind) if computes_in == {"f"} else LOGIC.get(kind) if computes_in == {"b"} else None


def _one_dtype(arrays: list[np.ndarray]) -> bool:
    return len({x.dtype for x in arrays}) == 1
