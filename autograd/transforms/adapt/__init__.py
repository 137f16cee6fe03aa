"""`adapt`: differentiate code that was written with no thought of Tensors.

NumPy hands most calls over to a Tensor, but not `np.array([t, u])`, `array[i] = t` or `math.exp(t)`. So each function
that is reached is compiled again from its source, with every call, operator and write going through a hook.

    rewriting      the new code                      calls          what each call turns into
    hooks          operators and attributes          substitutes    our np.array, np.zeros and their like
    buffers        arrays that can be written to     scalars        our float and math
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def adapt(f: Callable[P, R]) -> Callable[P, R]:
    """`f`, and the Python code that it calls, made differentiable. No module is changed.

    >>> import scipy.stats
    >>> from autograd import grad
    >>> grad(adapt(scipy.stats.norm.logpdf))(2.0)
    array(-2.)
    """
    from autograd.transforms.adapt import calls, hooks  # noqa: F401  (here, to keep importing quick)

    return calls.Adapted(f)
