"""pandas operands inside a transform.

On plain arrays, `w * series` is a Series, which lines up by label and has defaults of its own. Here it is a
Tensor. So it remembers the labels, and each thing done to it is first tried both ways on random numbers.
"""

import operator
from collections.abc import Callable

import numpy as np

from autograd.engine import errors
from autograd.engine.disguise import is_disguised
from autograd.engine.dispatch import FUNCTIONS, Function
from autograd.engine.trees import leaves, tree_map
from autograd.graph import Array
from autograd.tensor import Tensor, wrap


class Labelled(Tensor):
    __slots__ = ("like",)
    like: Array  # a Series or a DataFrame with the same labels

    def to_numpy(self) -> Tensor:
        return _plain(self)

    values = property(to_numpy)

    def __array_function__(self, function: Function, types: object, args: tuple, kwargs: dict) -> Array:
        return both_ways(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **kwargs: object) -> Array:
        return both_ways(getattr(ufunc, method), *args, **kwargs)

    def _plain_type(self) -> type:
        return type(self.like)

    def __getattr__(self, name: str) -> Array:
        if name == "iloc" or name.startswith("_") or not hasattr(self.like, name):
            raise AttributeError(name)
        raise errors.unlike_pandas(f".{name}")

    def __contains__(self, label: object) -> bool:
        return label in self.like

    def __iter__(self) -> Array:
        if self.ndim > 1:
            raise errors.unlike_pandas("A loop over a DataFrame")
        return iter(_plain(self))


_METHODS = """sum mean prod std var max min cumsum cumprod dot clip take copy astype round
    __getitem__ __neg__ __pos__ __abs__ __lt__ __le__ __gt__ __ge__ __eq__ __ne__"""


def _checked(name: str) -> Callable[..., Array]:
    return lambda *args, **kwargs: both_ways(lambda x, *rest, **k: getattr(x, name)(*rest, **k), *args, **kwargs)


for _name in _METHODS.split():
    setattr(Labelled, _name, _checked(_name))
for _name in "add sub mul truediv floordiv mod pow matmul".split():
    _forward = getattr(operator, _name)
    setattr(Labelled, f"__{_name}__", lambda a, b, f=_forward: both_ways(f, a, b))
    setattr(Labelled, f"__i{_name}__", lambda a, b, f=_forward: both_ways(f, a, b))
    setattr(Labelled, f"__r{_name}__", lambda a, b, f=_forward: both_ways(f, b, a))
setattr(Labelled, "T", property(_checked("transpose")))  # noqa: B010  (mypy takes T for a plain attribute)


def _plain(x: Array) -> Array:
    if type(x) is Labelled:
        return wrap(x.storage.read(), x.node)
    return np.asarray(x) if hasattr(x, "iloc") else x


def both_ways(function: Function, *args: Array, **kwargs: Array) -> Array:
    """Call `function` with the labels left off, and refuse if pandas would have made something else of it."""
    result = function(*tree_map(_plain, args), **tree_map(_plain, kwargs))
    if not any(isinstance(x, Tensor) and is_disguised(x) for x in leaves((args, kwargs))):
        return result  # a Tensor that the user made is a Tensor on any run
    rng = np.random.default_rng(0)

    def probe(x: Array) -> Array:
        if not isinstance(x, Tensor):
            return x
        numbers = np.where(np.isnan(_plain(x)), np.nan, rng.uniform(0.1, 0.9, x.shape))[()]
        return type(x.like)(numbers, *x.like.axes) if type(x) is Labelled else numbers

    probes = tree_map(probe, (args, kwargs))
    with np.errstate(all="ignore"):
        theirs, ours = (function(*a, **k) for a, k in (probes, tree_map(_plain, probes)))
    for a, b in zip(leaves(theirs), leaves(ours), strict=True):
        if np.shape(a) != np.shape(b) or not np.allclose(np.asarray(a, float), b, equal_nan=True):
            raise errors.unlike_pandas("This")
    if not hasattr(theirs, "iloc"):
        return result
    return labelled(result, theirs) if isinstance(result, Tensor) else type(theirs)(result, *theirs.axes)


def labelled(tensor: Tensor, like: Array) -> Tensor:
    result: Array = wrap(tensor.storage.read(), tensor.node, Labelled)
    result.like = like
    return result


FUNCTIONS.update({"pandas": both_ways, "pandas input": labelled})
