"""Functions applied to each element. The engine undoes broadcasting, so a rule is only calculus."""

import functools
import math
import operator
from typing import NoReturn, Unpack

import numpy as np

from autograd.engine import errors
from autograd.engine.buffering import pairwise
from autograd.engine.dispatch import FUNCTIONS, Function, implements
from autograd.engine.inputs import check_dtype
from autograd.engine.runs import nested_run
from autograd.engine.threads import SLOW, shared_out
from autograd.engine.traits import Traits
from autograd.graph import Array
from autograd.ops.arguments import Casting, DType, as_array, as_dtype, refuse
from autograd.ops.ties import by_sign
from autograd.tensor import Primitive, Rule, Tensor

LN2, LN10, DEGREE = math.log(2), math.log(10), math.pi / 180

# What `debug` advises when one of these makes a NaN or an inf.
_LOG = (
    "Keep the input in range, as in np.log(np.maximum(x, 1e-12)). For the log of a probability, "
    "use nn.log_softmax or a loss that takes logits."
)
_ROOT = "sqrt needs x >= 0, and its slope at 0 is infinite. Use np.sqrt(x + 1e-12), or np.linalg.norm."
_POWER = (
    "A fractional power needs a positive base, a negative power a nonzero one, and a large one may overflow. "
    "Add a small number to the base, or scale it down."
)
_POLE = "Keep the denominator away from 0, as in x / (y + 1e-12)."
_EXP = (
    "Subtract the largest input first, or use nn.softmax, nn.logsumexp or nn.softplus. "
    "If the inputs grew during training, lower the learning rate."
)
_ARC = "Keep the input inside (-1, 1), as in np.clip(x, -1 + 1e-7, 1 - 1e-7)."


def _difference(x: Array, y: Array) -> Array:
    return pairwise(np.subtract, x, y) if type(x) is np.ndarray and x.ndim > 2 else x - y  # as in x[:, None] - y


# The same results, sooner. An operator is ten times quicker on single numbers.
QUICKER: dict[np.ufunc, Function] = {
    np.add: operator.add,
    np.subtract: _difference,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
    **{function: functools.partial(shared_out, function) for function in SLOW},
}
_sin, _cos = QUICKER[np.sin], QUICKER[np.cos]


def ufunc(function: np.ufunc, *rules: Rule, **traits: Unpack[Traits]) -> Primitive:
    """Give a NumPy ufunc its rules, one for each argument."""
    op = FUNCTIONS[function] = Primitive(function, *rules, **traits)
    op.forward = QUICKER.get(function, function)
    return op


def missing_rule(what: str) -> Rule:
    """For an argument whose derivative we lack. A rule of None would say that it is 0."""

    def refuse(*args: object) -> NoReturn:
        raise errors.unsupported(what)

    return refuse


def is_zero(out: Array, *args: object, **options: object) -> Array:
    return out == 0


def divisor(x: Array) -> Array:
    """`x`, such that dividing by it gives 0 where it is 0. A length has slope 0 at its kink."""
    return np.where(x == 0, np.inf, x)


def is_moderate(x: Array) -> bool:
    """Whether a rule may take a short cut: `x` is plain NumPy, and its square neither over- nor underflows."""
    if isinstance(x, Tensor) or x.dtype.char not in "fd" or not x.size:
        return False
    size, limit = abs(x), 1e150 if x.dtype.char == "d" else 1e15
    least, most = (np.minimum.reduce(size, None), np.maximum.reduce(size, None)) if x.ndim else (size, size)
    return bool(least > 1 / limit and most < limit)


def _radius(x: Array, y: Array) -> Array:
    """`hypot`, which is slow, only where the squares might overflow."""
    if isinstance(x, Tensor) or isinstance(y, Tensor):
        return np.hypot(x, y)
    dtype = np.result_type(x, y)
    squared = np.square(x, dtype=dtype) + np.square(y, dtype=dtype)
    return np.sqrt(squared) if is_moderate(squared) else np.hypot(x, y)


def _over_squared_radius(side: Array, x: Array, y: Array) -> Array:
    radius = _radius(x, y)
    return side / radius / radius


add = ufunc(np.add, lambda g, out, x, y: g, lambda g, out, x, y: g)
subtract = ufunc(np.subtract, lambda g, out, x, y: g, lambda g, out, x, y: -g)
multiply = ufunc(np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
divide = ufunc(
    np.divide, lambda g, out, x, y: g / y, lambda g, out, x, y: -g * out / y, cure=_POLE
)  # y * y could overflow
remainder = ufunc(np.remainder, lambda g, out, x, y: g, lambda g, out, x, y: -g * (x // y))
fmod = ufunc(np.fmod, lambda g, out, x, y: g, lambda g, out, x, y: -g * np.rint((x - out) / y))
_copysign = ufunc(np.copysign, lambda g, out, x, y: g * np.sign(x) * np.sign(out), None, ties=is_zero)
nextafter = ufunc(np.nextafter, lambda g, out, x, y: g, None)
ldexp = ufunc(np.ldexp, lambda g, out, x, n: np.ldexp(g, n), None)
negative = ufunc(np.negative, lambda g, out, x: -g)
positive = ufunc(np.positive, lambda g, out, x: g)
absolute = ufunc(np.absolute, lambda g, out, x: g * np.sign(x), ties=is_zero)
fabs = ufunc(np.fabs, *absolute.rules, ties=is_zero)
reciprocal = ufunc(np.reciprocal, lambda g, out, x: -g * out * out, cure=_POLE)
square = ufunc(np.square, lambda g, out, x: g * 2 * x)
sqrt = ufunc(np.sqrt, lambda g, out, x: g / (2 * out), cure=_ROOT)
cbrt = ufunc(np.cbrt, lambda g, out, x: g / (3 * out * out))

exp = ufunc(np.exp, lambda g, out, x: g * out, overflows=True, vanishes=True, cure=_EXP)
exp2 = ufunc(np.exp2, lambda g, out, x: g * LN2 * out, overflows=True, vanishes=True, cure=_EXP)
expm1 = ufunc(np.expm1, lambda g, out, x: g * np.exp(x), overflows=True, cure=_EXP)  # out + 1 would cancel
log = ufunc(np.log, lambda g, out, x: g / x, cure=_LOG)
log2 = ufunc(np.log2, lambda g, out, x: g / LN2 / x, cure=_LOG)
log10 = ufunc(np.log10, lambda g, out, x: g / LN10 / x, cure=_LOG)
log1p = ufunc(np.log1p, lambda g, out, x: g / (1 + x), cure=_LOG)

sin = ufunc(np.sin, lambda g, out, x: g * _cos(x))
cos = ufunc(np.cos, lambda g, out, x: -g * _sin(x))
tan = ufunc(np.tan, lambda g, out, x: g * (1 + out * out))
arcsin = ufunc(np.arcsin, lambda g, out, x: g / np.sqrt((1 - x) * (1 + x)), cure=_ARC)
arccos = ufunc(np.arccos, lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x)), cure=_ARC)
arctan = ufunc(np.arctan, lambda g, out, x: g / (1 + x * x))
arctan2 = ufunc(
    np.arctan2,
    lambda g, out, y, x: g * _over_squared_radius(x, x, y),
    lambda g, out, y, x: -g * _over_squared_radius(y, x, y),
)
hypot = ufunc(
    np.hypot,
    lambda g, out, x, y: g * (x / divisor(out)),
    lambda g, out, x, y: g * (y / divisor(out)),
    ties=is_zero,
    squared=lambda x, y: x * x + y * y,
)
deg2rad = ufunc(np.deg2rad, lambda g, out, x: g * DEGREE)
rad2deg = ufunc(np.rad2deg, lambda g, out, x: g / DEGREE)
radians = ufunc(np.radians, *deg2rad.rules)
degrees = ufunc(np.degrees, *rad2deg.rules)

sinh = ufunc(np.sinh, lambda g, out, x: g * np.cosh(x), overflows=True, cure=_EXP)
cosh = ufunc(np.cosh, lambda g, out, x: g * np.sinh(x), overflows=True, cure=_EXP)
tanh = ufunc(np.tanh, lambda g, out, x: g * (1 - out * out), letter="a")
arcsinh = ufunc(np.arcsinh, lambda g, out, x: g / (np.sqrt(1 + x * x) if x.dtype.kind == "c" else _radius(x, 1)))
arccosh = ufunc(np.arccosh, lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
arctanh = ufunc(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)), cure=_ARC)


# `x`, with a slope of NaN in places. It is elementwise, so an element that isn't used sends back 0 after all.
no_slope_at = Primitive(
    lambda x, where: x.copy(),
    lambda g, out, x, where: np.where(where, np.nan, g),
    None,
    name="no_slope",
    elementwise=True,
)


def _raised(x: Array, n: complex) -> Array:
    """`x ** n`. For a small whole n, multiplying is many times quicker."""
    if n in (2, 3, 4):
        return _raised(x, n - 1) * x
    return x if n == 1 else x**n


def _power_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    if isinstance(y, (int, float, complex)):
        return g * y * _raised(x, y - 1 if y else 0)
    y = as_dtype(y, out.dtype)  # an unsigned 0 - 1 would wrap
    return g * y * x ** np.where((x == 0) & (y == 0), 1, y - 1)  # x ** 0 is flat, even at 0


def _power_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    return g * out * np.log(as_dtype(np.where(x == 0, 1, x), out.dtype))  # 0 ** y is flat


_power = Primitive(np.power, _power_base, _power_exponent, cure=_POWER)
_exponential = Primitive(np.power, None, lambda g, out, x, y: g * math.log(x) * out, overflows=True, cure=_EXP)
_whole_power = Primitive(_raised, _power_base, name="power", like=np.power, elementwise=True, inline=True)


@implements(np.power)
def power(x: Array, y: Array) -> Array:
    if type(y) in (int, float) and y == 2 and (type(y) is int or x.dtype.kind in "fc"):
        return square(x)
    if type(y) is int and y in (3, 4) and x.size > 50 and x.dtype.kind == "f":
        return _whole_power(x, y)
    return _exponential(x, y) if isinstance(x, (int, float)) and x > 0 else _power(x, y)


_fixed = Primitive(np.positive)  # with no rules, so that a second derivative sees a choice and not an operand
FUNCTIONS[np.float_power] = lambda x1, x2: as_dtype(as_array(x1), np.result_type(x1, np.float64)) ** x2
FUNCTIONS[np.copysign] = lambda x1, x2: _copysign(x1, by_sign(_fixed, x2) if nested_run() else x2)
FUNCTIONS[np.divmod] = lambda x1, x2: (np.floor_divide(x1, x2), remainder(x1, x2))

cast = Primitive(
    lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g, name="astype", like=np.astype, elementwise=True
)


@implements(np.astype)
def astype(
    x: Array, dtype: DType, order: str = "K", casting: Casting = "unsafe", *, copy: bool = True, device: object = None
) -> Array:
    refuse(device=None if device == "cpu" else device)
    check_dtype(np.dtype(dtype) if casting == "unsafe" else np.empty(0, x.dtype).astype(dtype, casting=casting).dtype)
    x = x if order == "K" else x.copy(order)
    return x if not copy and x.dtype == dtype else cast(x, dtype=np.dtype(dtype))


_copy = Primitive(
    lambda x, order: x.copy(order), lambda g, out, x, order: g, name="copy", like=np.copy, elementwise=True
)


@implements(np.copy)
def copy(a: Array, order: str = "K", subok: bool = False) -> Array:
    return _copy(a, order=order)
