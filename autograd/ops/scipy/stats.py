"""The densities of `scipy.stats`, for `adapt`.

Each distribution defines its own standard form, as `_logpdf(x, *shapes)`, in NumPy. We replace what is shared:
the shifting, the scaling and the checks.
"""

import math
from types import SimpleNamespace

import numpy as np
from scipy import stats

from autograd.engine.dispatch import FUNCTIONS, Function, implements
from autograd.engine.inputs import as_tensor
from autograd.engine.observers import is_ordinary
from autograd.graph import Array
from autograd.ops.arguments import as_array, as_float
from autograd.ops.scipy.linalg import solve_triangular
from autograd.tensor import Primitive, Tensor
from autograd.transforms.adapt.calls import callee

ENDS = {"cdf": (0, 1), "sf": (1, 0), "logcdf": (-np.inf, 0), "logsf": (0, -np.inf)}  # below and above the support


def _checks(self: Array, name: str, z: Array, scale: Array, shapes: list[Array]) -> tuple[Array, Array, Array]:
    """Where the parameters are valid, where `z` is inside the support, and where that starts."""
    adapted: Function = callee
    if is_ordinary():  # quicker on the numbers alone. Under jit, the checks have to be traced too
        adapted, (z, scale, *shapes) = (
            lambda f: f,
            [x.storage.read() if isinstance(x, Tensor) else x for x in (z, scale, *shapes)],
        )
    low, high = adapted(self._get_support)(*shapes)
    if name in ENDS:
        is_inside = (z > low) & (z < high)
    elif name == "logpmf":
        is_inside = (z >= low) & (z <= high) & adapted(self._nonzero)(z, *shapes)
    else:
        is_inside = adapted(self._support_mask)(z, *shapes)
    return np.logical_and(adapted(self._argcheck)(*shapes), scale > 0), is_inside, low


def _in_standard_form(name: str) -> Function:
    @np.errstate(all="ignore")
    def method(self: Array, x: Array, *args: Array, **kwargs: Array) -> Array:
        shapes, loc, scale = self._parse_args(*args, **kwargs)
        shapes, is_scaled = [*map(as_array, shapes)], not (type(scale) is int and scale == 1)
        z, scale = as_float(x) if type(loc) is int and loc == 0 else as_float(x) - as_array(loc), as_array(scale)
        z = z / scale if is_scaled else z
        is_valid, is_inside, low = _checks(self, name, z, scale, shapes)
        standard, is_fine = callee(getattr(self, f"_{name}")), is_valid & is_inside
        if is_fine.all():
            result = standard(z, *shapes)
            result = result if np.shape(result) == is_fine.shape else np.broadcast_to(result, is_fine.shape)
        else:  # the standard form must not see what is outside the support
            below, above = ENDS.get(name, (-np.inf, -np.inf))
            result = (
                as_tensor(np.where(is_valid & ~np.isnan(z), np.where(z <= low, below, above), np.nan) + 0.0)
                .reshape(is_fine.shape)
                .copy()
            )
            result[is_fine] = standard(*[np.broadcast_to(as_tensor(y), is_fine.shape)[is_fine] for y in (z, *shapes)])
        result = result if is_fine.shape else result[()]
        return result - np.log(scale) if is_scaled and name not in ENDS else result

    return method


for _name in "logpdf", *ENDS:
    FUNCTIONS[getattr(stats.rv_continuous, _name)] = _in_standard_form(_name)
FUNCTIONS[stats.rv_discrete.logpmf] = _in_standard_form("logpmf")


@implements(stats.rv_continuous.pdf)
def pdf(*args: Array, **kwargs: Array) -> Array:
    """Many a plain density is compiled code, where its logarithm is not."""
    log = FUNCTIONS[stats.rv_continuous.logpdf](*args, **kwargs)
    return np.exp(np.where(log == -np.inf, -np.inf, log)[()])  # at an end of the support, the log's slope is infinite


FUNCTIONS[stats.rv_discrete.pmf] = lambda *args, **kwargs: np.exp(FUNCTIONS[stats.rv_discrete.logpmf](*args, **kwargs))

_FROZEN = {False: type(stats.norm()), True: type(stats.poisson(1))}


@implements(stats.rv_continuous.freeze)
def freeze(self: Array, *args: Array, **kwds: Array) -> object:
    """As `stats.norm(mu, sigma)`. SciPy would build the distribution anew, which takes longer than a gradient."""
    frozen: Array = object.__new__(_FROZEN[isinstance(self, stats.rv_discrete)])
    frozen.dist, frozen.args, frozen.kwds = self, args, kwds
    frozen.a, frozen.b = callee(self._get_support)(*self._parse_args(*args, **kwds)[0])
    return frozen


_Normal = type(stats.multivariate_normal)


_is_singular = Primitive(
    lambda cov: np.linalg.cond(np.tril(cov) + np.tril(cov, -1).T) > 1e-6 / np.finfo(float).eps, name="is_singular"
)


def _normal_parameters(mean: Array, cov: Array) -> tuple[Array, Array]:
    cov = as_float(cov)
    mean = np.zeros(len(cov) if cov.ndim else 1) if mean is None else as_float(mean).reshape(-1)
    cov = cov if cov.ndim == 2 else np.eye(len(mean)) * cov
    if _is_singular(cov):  # by SciPy's measure
        raise np.linalg.LinAlgError(
            "multivariate_normal has no gradient at a singular covariance. Add a small multiple of np.eye."
        )
    return mean, cov


@implements(_Normal.logpdf)
def normal_logpdf(self: object, x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Array:
    """By Cholesky's factor, since SciPy's eigenvectors have no derivative where eigenvalues repeat."""
    x, (mean, cov) = as_float(x), _normal_parameters(mean, cov)
    size = len(mean)
    x = (x[..., None] if size == 1 and x.ndim < 2 else x) - mean
    factor = np.linalg.cholesky(cov)
    white = solve_triangular(factor, x.reshape(-1, size).T, lower=True, check_finite=False)
    distances = np.sum(white * white, 0).reshape([n for n in x.shape[:-1] if n != 1])
    return -0.5 * (distances + size * math.log(math.tau)) - np.sum(np.log(np.diag(factor)))


FUNCTIONS[_Normal.pdf] = lambda *args, **kwargs: np.exp(normal_logpdf(*args, **kwargs))


@implements(_Normal.__call__)
def frozen_normal(
    self: object, mean: Array = None, cov: Array = 1, allow_singular: bool = False, seed: object = None
) -> SimpleNamespace:
    mean, cov = _normal_parameters(mean, cov)

    def logpdf(x: Array) -> Array:
        return normal_logpdf(self, x, mean, cov)

    return SimpleNamespace(mean=mean, cov=cov, logpdf=logpdf, pdf=lambda x: np.exp(logpdf(x)))
