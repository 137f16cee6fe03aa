"""The ufuncs of `scipy.special`. They hand Tensors over to us, just as NumPy's do."""

import math

import numpy as np
from scipy import special

from autograd.engine import errors
from autograd.engine.dispatch import implements
from autograd.graph import Array
from autograd.ops import elementwise
from autograd.ops.arguments import Axis, as_array, as_float
from autograd.ops.elementwise import missing_rule, ufunc
from autograd.ops.special import largest_finite, log_of_summed_exp, logistic
from autograd.tensor import Primitive

ERF_SLOPE, LOG_ROOT_TAU = 2 / math.sqrt(math.pi), math.log(math.tau) / 2


def _polygamma_value(x: np.ndarray, order: int) -> Array:
    if x.dtype.kind == "c":
        raise errors.unsupported("digamma of a complex number")
    return special.polygamma(order, x).astype(x.dtype)


polygamma: Primitive = Primitive(
    _polygamma_value, lambda g, out, x, order: g * polygamma(x, order=order + 1), name="polygamma", elementwise=True
)
psi = special.digamma


def _ratio(x: Array, y: Array) -> Array:
    """x / y, where 0 / 0 is 0, since the term x log y is 0 for any y."""
    return x / np.where((x == 0) & (y == 0), 1, y)


def _exprel_slope(x: Array, out: Array) -> Array:
    is_small = np.abs(x) < 0.01  # where the plain formula cancels
    series = np.polyval([(k + 1) / math.factorial(k + 2) for k in range(6, -1, -1)], x)
    return np.where(is_small, series, (np.exp(x) - out) / np.where(is_small, 1, x))


def _boxcox_power(g: Array, log: Array, power: Array) -> Array:
    return g * log * log * _exprel_slope(power * log, special.exprel(power * log))


def _hazard(x: Array, log_cdf: Array) -> Array:
    """The normal density over the distribution function. Each form would overflow or cancel on the other's side."""
    left = math.sqrt(2 / math.pi) / special.erfcx(np.where(x < 0, -x, 0) / math.sqrt(2))
    return np.where(x < 0, left, np.exp(-x * x / 2 - LOG_ROOT_TAU - log_cdf))


def _gamma_density(a: Array, x: Array) -> Array:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


def _bessel(function: np.ufunc, below: float, above: float) -> None:
    """A Bessel function's slope is a mix of its neighbours'."""
    ufunc(
        function,
        missing_rule(f"The order of {function.__name__}"),
        lambda g, out, v, x: g * (below * function(v - 1, x) + above * function(v + 1, x)),
    )


for _name in "log1p", "expm1", "exp2", "cbrt":
    ufunc(getattr(special, _name), *getattr(elementwise, _name).rules)
ufunc(special.exprel, lambda g, out, x: g * _exprel_slope(x, out))
ufunc(special.cosm1, lambda g, out, x: -g * np.sin(x))
ufunc(special.expit, *logistic.rules)
ufunc(special.log_expit, lambda g, out, x: g * special.expit(-x))
ufunc(special.logit, lambda g, out, x: g / (x * (1 - x)))

ufunc(special.xlogy, lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * _ratio(x, y))
ufunc(special.xlog1py, lambda g, out, x, y: g * np.log1p(y), lambda g, out, x, y: g * _ratio(x, 1 + y))
ufunc(special.entr, lambda g, out, x: -g * (np.log(x) + 1))
ufunc(special.rel_entr, lambda g, out, x, y: g * (np.log(x / y) + 1), lambda g, out, x, y: -g * _ratio(x, y))
ufunc(special.kl_div, lambda g, out, x, y: g * np.log(x / y), lambda g, out, x, y: g * (1 - _ratio(x, y)))
ufunc(special.boxcox, lambda g, out, x, p: g * x ** (p - 1), lambda g, out, x, p: _boxcox_power(g, np.log(x), p))
ufunc(
    special.boxcox1p, lambda g, out, x, p: g * (1 + x) ** (p - 1), lambda g, out, x, p: _boxcox_power(g, np.log1p(x), p)
)
ufunc(special.huber, lambda g, out, d, r: g * np.maximum(np.abs(r) - d, 0), lambda g, out, d, r: g * np.clip(r, -d, d))

ufunc(special.erf, lambda g, out, x: g * ERF_SLOPE * np.exp(-x * x))
ufunc(special.erfc, lambda g, out, x: -g * ERF_SLOPE * np.exp(-x * x))
ufunc(special.erfcx, lambda g, out, x: g * (2 * x * out - ERF_SLOPE))
ufunc(special.erfinv, lambda g, out, x: g / ERF_SLOPE * np.exp(out * out))
ufunc(special.erfcinv, lambda g, out, x: -g / ERF_SLOPE * np.exp(out * out))
ufunc(special.ndtr, lambda g, out, x: g * np.exp(-x * x / 2 - LOG_ROOT_TAU))
ufunc(special.log_ndtr, lambda g, out, x: g * _hazard(x, out))
ufunc(special.ndtri, lambda g, out, x: g * np.exp(out * out / 2 + LOG_ROOT_TAU))

ufunc(special.gamma, lambda g, out, x: g * out * psi(x))
ufunc(special.rgamma, lambda g, out, x: -g * out * psi(x))
ufunc(special.gammaln, lambda g, out, x: g * psi(x))
ufunc(special.loggamma, lambda g, out, x: g * psi(x))
ufunc(psi, lambda g, out, x: g * polygamma(x, order=1))
ufunc(
    special._ufuncs._zeta,  # behind zeta and polygamma
    missing_rule("The order of zeta"),
    lambda g, out, s, q: -g * s * special._ufuncs._zeta(s + 1, q),
)
ufunc(special.poch, lambda g, out, x, m: g * out * (psi(x + m) - psi(x)), lambda g, out, x, m: g * out * psi(x + m))
ufunc(special.betaln, lambda g, out, a, b: g * (psi(a) - psi(a + b)), lambda g, out, a, b: g * (psi(b) - psi(a + b)))
ufunc(
    special.beta,
    lambda g, out, a, b: g * out * (psi(a) - psi(a + b)),
    lambda g, out, a, b: g * out * (psi(b) - psi(a + b)),
)
ufunc(
    special.binom,
    lambda g, out, n, k: g * out * (psi(n + 1) - psi(n - k + 1)),
    lambda g, out, n, k: g * out * (psi(n - k + 1) - psi(k + 1)),
)
ufunc(special.gammainc, missing_rule("The shape a of gammainc"), lambda g, out, a, x: g * _gamma_density(a, x))
ufunc(special.gammaincc, missing_rule("The shape a of gammaincc"), lambda g, out, a, x: -g * _gamma_density(a, x))
ufunc(special.betainc, *[missing_rule("The shape of betainc")] * 2, lambda g, out, a, b, x: g * _beta_density(a, b, x))
ufunc(
    special.stdtr,
    missing_rule("The df of stdtr"),
    lambda g, out, df, t: g * (1 + t * t / df) ** (-(df + 1) / 2) / (np.sqrt(df) * special.beta(df / 2, 0.5)),
)


@implements(special.logsumexp)
def logsumexp(a: Array, axis: Axis = None, b: Array = None, keepdims: bool = False, return_sign: bool = False) -> Array:
    """It is no ufunc, so only `adapt` comes here."""
    if b is None and not return_sign:
        return log_of_summed_exp(as_float(a), axis, keepdims)
    a, b = as_float(a), 1 if b is None else as_array(b)
    top = largest_finite(np.where(b == 0, -np.inf, a), axis=axis)
    terms = np.exp(np.where((b == 0) & ~(a - top < 700), -np.inf, a - top))  # a weight of 0 still has a gradient
    total = np.sum(terms * b, axis, keepdims=keepdims)
    size = np.log(np.abs(total) if return_sign else total) + top.reshape(total.shape)
    return (size, np.sign(total)) if return_sign else size


_bessel(special.jv, 0.5, -0.5)
_bessel(special.yv, 0.5, -0.5)
_bessel(special.iv, 0.5, 0.5)
_bessel(special.kv, -0.5, -0.5)
ufunc(special.j0, lambda g, out, x: -g * special.j1(x))
ufunc(special.j1, lambda g, out, x: g * (special.j0(x) - special.jv(2, x)) / 2)
ufunc(special.i0, lambda g, out, x: g * special.i1(x))
ufunc(special.i1, lambda g, out, x: g * (special.i0(x) + special.iv(2, x)) / 2)
ufunc(special.i0e, lambda g, out, x: g * (special.i1e(x) - np.sign(x) * out))
ufunc(special.i1e, lambda g, out, x: g * (special.i0e(x) - np.sign(x) * out - np.where(x == 0, 0.5, out / x)))
