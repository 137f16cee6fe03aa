"""Each elementwise op as LLVM's text. None has a fast-math flag, so each rounds as NumPy's does."""

import functools
import struct

import numpy as np

from autograd.graph import Array

# By the kind of the operands. {0} and {1} are those, {T} is their type, and {B} the type of a truth value.
# Lines are separated by `;`, and %_ is what the line before made.
_TRUTH = {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor", np.add: "or", np.multiply: "and"}
_BITS = {np.bitwise_and: "and", np.bitwise_or: "or", np.bitwise_xor: "xor"}
_ORDER = {np.less: "lt", np.less_equal: "le", np.greater: "gt", np.greater_equal: "ge"}
_ROUNDING = {np.sqrt: "sqrt", np.absolute: "fabs", np.fabs: "fabs", np.floor: "floor", np.ceil: "ceil", np.rint: "rint"}
_ARITHMETIC = {np.add: "add", np.subtract: "sub", np.multiply: "mul"}
_BOTH = "{T} {0}, {1}"


def _whole_numbers(sign: str) -> dict:
    return {
        **{f: f"{name} {_BOTH}" for f, name in (_ARITHMETIC | _BITS).items()},
        **{f: f"icmp {sign}{name} {_BOTH}" for f, name in _ORDER.items()},
        np.equal: f"icmp eq {_BOTH}",
        np.not_equal: f"icmp ne {_BOTH}",
        np.maximum: f"icmp {sign}gt {_BOTH}; select {{B}} %_, {{T}} {{0}}, {{T}} {{1}}",
        np.minimum: f"icmp {sign}lt {_BOTH}; select {{B}} %_, {{T}} {{0}}, {{T}} {{1}}",
    }


TEMPLATES: dict[str, dict] = {
    "f": {
        **{f: f"f{name} {_BOTH}" for f, name in (_ARITHMETIC | {np.divide: "div"}).items()},
        **{f: f"fcmp o{name} {_BOTH}" for f, name in (_ORDER | {np.equal: "eq"}).items()},
        **{f: f"call {{T}} @llvm.{name}({{T}} {{0}})" for f, name in _ROUNDING.items()},
        np.not_equal: f"fcmp une {_BOTH}",
        np.negative: "fneg {T} {0}",
        np.isnan: "fcmp uno {T} {0}, {0}",
    },
    "i": _whole_numbers("s"),
    "u": _whole_numbers("u"),
    "b": {**_whole_numbers("u"), **{f: f"{name} {_BOTH}" for f, name in _TRUTH.items()}},
}
del TEMPLATES["b"][np.subtract]


@functools.cache
def extreme(function: Array, dtype: np.dtype, is_bound_a_number: bool) -> str:
    """The larger or the smaller of two floats, or NaN. Machines differ on which of 0 and -0 that is, so ask NumPy."""
    name, zero = "gt" if function in (np.maximum, "clip from below") else "lt", np.zeros(64, dtype)
    bounds = [x[0] if is_bound_a_number else x for x in (-zero, zero)]
    clip = {"clip from below": lambda x, y: np.clip(x, y, 1), "clip from above": lambda x, y: np.clip(x, -1, y)}
    ask = clip.get(function) or function
    signs = [np.signbit(ask(x, y))[0] for x, y in zip((zero, -zero), bounds, strict=True)]
    if signs[0] == signs[1]:
        return f"call {{T}} @llvm.{'maximum' if name == 'gt' else 'minimum'}({{T}} {{0}}, {{T}} {{1}})"
    test = name if signs[0] else name[0] + "e"
    keep_nan = "fcmp uno {T} {0}, {0}; select {B} %_, {T} {0}, {T} %__"
    return f"fcmp o{test} {_BOTH}; select {{B}} %_, {{T}} {{0}}, {{T}} {{1}}; {keep_nan}"


SELECT = "select {B} {0}, {U} {1}, {U} {2}"  # {U} is the type of the result


def conversion(source: np.dtype, target: np.dtype) -> str | None:
    """None from floats to integers, where LLVM and NumPy differ on what does not fit."""
    if target.kind == "b":
        return "fcmp une {T} {0}, zeroinitializer" if source.kind == "f" else "icmp ne {T} {0}, zeroinitializer"
    grows = source.kind == "b" or target.itemsize > source.itemsize
    if source.kind == "f":
        name = ("fpext" if grows else "fptrunc") if target.kind == "f" else None
    elif target.kind == "f":
        name = "sitofp" if source.kind == "i" else "uitofp"
    elif grows:
        name = "sext" if source.kind == "i" else "zext"
    else:
        name = "trunc" if target.itemsize < source.itemsize else "bitcast"
    return name and f"{name} {{T}} {{0}} to {{U}}"


def is_supported(dtype: np.dtype) -> bool:
    return dtype.isnative and (dtype.kind in "iub" or dtype.char in "fd")


@functools.cache
def type_of(dtype: np.dtype, width: int = 1, in_memory: bool = False) -> str:
    name = {"f": "float", "d": "double", "?": "i8" if in_memory else "i1"}.get(dtype.char) or f"i{dtype.itemsize * 8}"
    return name if width == 1 else f"<{width} x {name}>"


def literal(number: Array, dtype: np.dtype, width: int = 1) -> str:
    text = f"0x{struct.pack('>d', number).hex()}" if dtype.kind == "f" else str(int(number))
    return text if width == 1 else f"splat ({type_of(dtype)} {text})"
