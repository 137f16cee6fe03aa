"""What the generated loops need from Numba: raw pointers, stack memory, BLAS and a quick way in."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

try:
    import numba
    from llvmlite import ir
    from numba.core import cgutils
    from numba.extending import get_cython_function_address, intrinsic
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


@intrinsic
def gemm(_: Any, left: Any, right: Any, product: Any, numbers: Any) -> Any:
    """`product = left @ right` by BLAS. `numbers` are the three offsets, then `Loop.blas_arguments`."""
    name = "sgemm" if product.dtype == numba.float32 else "dgemm"
    address = get_cython_function_address("scipy.linalg.cython_blas", name)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def cell(value: Any) -> Any:  # Fortran takes everything by address
            return cgutils.alloca_once_value(builder, value)

        def size(value: Any) -> Any:
            return cell(builder.trunc(value, cgutils.int32_t))

        def letter(is_transposed: Any) -> Any:
            choices = map(cgutils.int8_t, b"TN")
            return cell(builder.select(builder.trunc(is_transposed, cgutils.bool_t), *choices))

        *offsets, rows, inner, columns, a_turned, a_step, b_turned, b_step, _, c_step = cgutils.unpack_tuple(
            builder, args[3]
        )
        a, b, c = (builder.gep(memory, [offset]) for memory, offset in zip(args, offsets, strict=False))
        one, zero = (cell(context.get_constant(product.dtype, x)) for x in (1, 0))
        # BLAS reads columns where NumPy stores rows, so it computes the transposed product.
        passed = [letter(b_turned), letter(a_turned), size(columns), size(rows), size(inner)]
        passed += [one, b, size(b_step), a, size(a_step), zero, c, size(c_step)]
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in passed])
        builder.call(builder.inttoptr(cgutils.intp_t(address), kind.as_pointer()), passed)
        return context.get_dummy_value()

    return numba.void(left, right, product, numba.types.UniTuple(numba.intp, len(numbers))), generate


@functools.lru_cache(maxsize=256)
def _compile(code: Any, types: tuple[tuple[str, int], ...]) -> Callable[..., bool]:
    function = FunctionType(code, {"np": np, "pointer": pointer, "scratch": scratch, "gemm": gemm})
    arrays = tuple(numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "A") for dtype, ndim in types)
    options: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(numba.boolean(*arrays), **options)(function)
    return compiled.overloads[arrays].entry_point  # skips the search for an overload


def kernel(*types: tuple[str, int]) -> Callable[[Any], Callable[..., bool]]:
    """Compile a function of arrays with these dtypes and ranks. The same code is compiled once."""
    return lambda function: _compile(function.__code__.replace(co_filename="<jit>"), types)
