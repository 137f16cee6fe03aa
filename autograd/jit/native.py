"""What the generated loops need from Numba: raw pointers, stack memory and a quick way in."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

try:
    import numba
    from numba.core import cgutils
    from numba.extending import intrinsic
except ImportError as error:
    raise ImportError('backend="numba" needs Numba. In the glassgrad clone, run: pip install ".[numba]"') from error


def _pointer_to(dtype: Any) -> Any:
    return numba.types.CPointer(numba.uint8 if dtype == numba.boolean else dtype)  # a bool is stored as a byte


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """An array's memory, indexed by element with no checks: every shape is fixed before the call."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return _pointer_to(array.dtype)(array), generate


@intrinsic(prefer_literal=True)
def scratch(_: Any, size: Any, dtype: Any) -> Any:
    """Memory on the stack, which the compiler knows that nothing else overlaps."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(dtype.dtype), size=size.literal_value)

    return _pointer_to(dtype.dtype)(size, dtype), generate


@functools.lru_cache(maxsize=256)
def _compile(code: Any, types: tuple[tuple[str, int], ...]) -> Callable[..., bool]:
    function = type(_compile.__wrapped__)(code, {"np": np, "pointer": pointer, "scratch": scratch})
    arrays = tuple(numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "A") for dtype, ndim in types)
    compiled = numba.njit(numba.boolean(*arrays), error_model="numpy", no_cfunc_wrapper=True)(function)
    return compiled.overloads[arrays].entry_point  # skips the search for an overload


def kernel(*types: tuple[str, int]) -> Callable[[Any], Callable[..., bool]]:
    """Compile a function of arrays with these dtypes and ranks. The same code is compiled once."""
    return lambda function: _compile(function.__code__.replace(co_filename="<jit>"), types)
