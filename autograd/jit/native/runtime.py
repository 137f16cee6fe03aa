"""Compiling LLVM's text, the helper threads, and NumPy's inner loops. runtime.ll is the native half of this file."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import re
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from autograd.engine.dispatch import Function
from autograd.engine.threads import THREADS
from autograd.graph import Array
from autograd.jit.native.arithmetic import type_of
from autograd.jit.resuming import Mismatch

try:
    import llvmlite.binding as llvm

    if llvm.llvm_version_info < (20,):
        raise ImportError("This llvmlite is too old.")
except ImportError as error:
    fix = 'In the glassgrad clone, run: pip install ".[numba]"'
    raise ImportError(f'backend="numba" needs llvmlite 0.45 or later. {fix}') from error

ENTRY = 4  # words for each array in a kernel's table
PATIENCE = 400_000  # looks for work before a helper sleeps: about 100 µs

_lock = threading.RLock()  # LLVM's engine serves one thread at a time
_helpers = np.zeros((THREADS, 3), np.int64)  # a record for each, and a row of zeros to end them
_addresses: dict[str, int] = {}  # of each function that has been compiled, by its text
_numbers = itertools.count()


def _python(name: str, result: Array, *args: Array) -> Function:
    """A function of Python's C API."""
    return ctypes.PYFUNCTYPE(result, *args)((name, ctypes.pythonapi))


@functools.cache
def _engine() -> Array:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    options = {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten(), "jit": True}
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=2, **options)
    text = Path(__file__).with_suffix(".ll").read_text(encoding="utf-8")
    for name in re.findall(r"declare \w+ @(\w+)", text):
        llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    words = {
        "DATA": object.__basicsize__,
        "PATIENCE": PATIENCE,
        "HELPERS": _helpers.ctypes.data,
        "MISMATCH": id(Mismatch),
    }
    engine = llvm.create_mcjit_compiler(
        llvm.parse_assembly(re.sub("|".join(words), lambda m: str(words[m[0]]), text)), machine
    )
    engine.finalize_object()
    for kept in engine, _helpers:  # for good, since a helper may still be running while Python shuts down
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
    return engine


@functools.cache
def address_of(name: str) -> int:
    with _lock:
        return _engine().get_function_address(name)


def compiled(texts: Iterable[str]) -> dict[str, int]:
    """The address of each function, by its text."""
    with _lock:
        names = {text: f"kernel{next(_numbers)}" for text in dict.fromkeys(texts) if text not in _addresses}
        if names:
            source = "\n".join(f"define i1 @{name}{text}" for text, name in names.items())
            callees = [_ON_ONE_NUMBER[name] for name in set(re.findall(r"@(number\d+)", source))]
            source = "\n".join([source, *callees, "declare ptr @locate(ptr, i64, i64, i64)"])
            _engine().add_module(llvm.parse_assembly(source))
            _engine().finalize_object()
            _addresses.update({text: _engine().get_function_address(name) for text, name in names.items()})
        return _addresses


def start_helpers() -> None:
    with _lock:
        for number, record in enumerate(_helpers[:-1], 1):
            if not record[1]:
                lock = _python("PyThread_allocate_lock", ctypes.c_void_p)()
                _python("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(lock, 1)
                record[:] = number, lock, 0
                start = _python("PyThread_start_new_thread", ctypes.c_ulong, ctypes.c_void_p, ctypes.c_void_p)
                start(address_of("helper"), record.ctypes.data)


def _after_fork() -> None:
    """A child has none of its parent's threads. It works alone until it compiles something."""
    global _lock
    _lock, _helpers[:] = threading.RLock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def inner_loop(ufunc: Array, dtype: np.dtype) -> tuple[list[int], object]:
    """The addresses of NumPy's loop for a ufunc and of its two extra arguments, and what keeps them alive."""
    _, capsule = ufunc._resolve_dtypes_and_context((dtype,) * ufunc.nin + (None,))
    ufunc._get_strided_loop(capsule)
    open_capsule = _python("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return list((ctypes.c_int64 * 3).from_address(open_capsule(capsule, b"numpy_1.24_ufunc_call_info"))), capsule


_ON_ONE_NUMBER: dict[str, str] = {}


@functools.cache
def on_one_number(ufunc: np.ufunc, operand: np.dtype, result: np.dtype) -> str:
    """A template that calls NumPy's loop on single numbers."""
    name, kind, count = f"number{next(_numbers)}", type_of(operand), ufunc.nin + 1
    loop, context, extra = (f"inttoptr (i64 {address} to ptr)" for address in inner_loop(ufunc, operand)[0])
    lines = [f"%arrays = alloca [{count} x ptr]"]
    for i in range(count):
        lines += [
            f"%x{i} = alloca i64, i32 16",
            f"%at{i} = getelementptr ptr, ptr %arrays, i64 {i}",
            f"store ptr %x{i}, ptr %at{i}",
        ]
        lines += [f"store {kind} %arg{i}, ptr %x{i}"] * (i < ufunc.nin)
    lines += [f"call i32 {loop}(ptr {context}, ptr %arrays, ptr @{name}.size, ptr @{name}.strides, ptr {extra})"]
    lines += [f"%result = load {type_of(result)}, ptr %x{ufunc.nin}", f"ret {type_of(result)} %result", "}"]
    sizes = [operand.itemsize] * ufunc.nin + [result.itemsize]
    _ON_ONE_NUMBER[name] = "\n".join([
        f"@{name}.size = internal constant i64 1",
        f"@{name}.strides = internal constant [{count} x i64] [{', '.join(f'i64 {size}' for size in sizes)}]",
        f"define internal {type_of(result)} @{name}({', '.join(f'{kind} %arg{i}' for i in range(ufunc.nin))}) {{",
        *lines,
    ])  # fmt: skip
    return f"call {{U}} @{name}({', '.join(f'{{T}} {{{i}}}' for i in range(ufunc.nin))})"


class _Method(ctypes.Structure):
    _fields_ = ("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p)


@functools.cache
def _method() -> _Method:
    return _Method(b"native", address_of("enter"), 0x80, None)  # METH_FASTCALL


def as_function(plan: Sequence[int], kept: object) -> Function:
    """A built-in function that carries out a plan, and keeps alive what it points to. ctypes is ten times slower."""
    new = _python("PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
    return new(ctypes.addressof(_method()), np.array(plan, np.int64), kept)
