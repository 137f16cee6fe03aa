"""Functions that no gradient flows through. They return plain NumPy values."""

from typing import Any

import numpy as np

from autograd.engine import errors
from autograd.engine.dispatch import FUNCTIONS, Function, implements
from autograd.engine.inputs import IMMUTABLE
from autograd.engine.snapshots import blank, read_only
from autograd.engine.trees import leaves, rebuild
from autograd.engine.views import base_of
from autograd.graph import Array, Options, recording
from autograd.tensor import Primitive, Tensor


def on_values(function: Function, args: tuple, kwargs: Options) -> Any:
    """Call NumPy's own `function` on the numbers, wherever in the call the Tensors are."""
    parts = leaves((args, kwargs))
    places = [i for i, part in enumerate(parts) if isinstance(part, Tensor)]
    template = rebuild((args, kwargs), [None] * len(parts))
    others = [None if isinstance(part, Tensor) else part for part in parts]

    def forward(*values: object) -> Any:
        filled = list(others)
        for place, value in zip(places, values, strict=True):
            filled[place] = read_only(value)
        args, kwargs = rebuild(template, filled)
        return function(*args, **kwargs)

    return Primitive(forward, name=function.__name__)(*[parts[place] for place in places])


def needs_gradient(tree: object) -> bool:
    return bool(recording.get()) and any(isinstance(leaf, Tensor) and leaf.requires_grad for leaf in leaves(tree))


@implements("no rule")
def without_a_rule(function: Function, args: tuple, kwargs: Options, what: str) -> Any:
    if needs_gradient((args, kwargs)):
        raise errors.unsupported(
            what, function not in FUNCTIONS and hasattr(getattr(function, "__wrapped__", None), "__code__")
        )
    return on_values(function, args, kwargs)


_ELEMENTWISE = np.round, np.around, np.fix, np.isposinf, np.isneginf, np.isreal, np.iscomplex


def constant(function: Function) -> Function:
    op = Primitive(
        function,
        elementwise=function in _ELEMENTWISE or None,
        hint="For a power, write t ** 2." if function is np.bitwise_xor else "",
    )

    def call(*args: object, **kwargs: object) -> Any:
        simple = IMMUTABLE.issuperset(map(type, (*args[1:], *kwargs.values())))
        if simple and args and isinstance(args[0], Tensor):
            return op(*args, **kwargs)
        return on_values(function, args, kwargs)

    return op if isinstance(function, np.ufunc) else call


def _of_the_shape(function: Function) -> Function:
    """A function that looks only at shapes and dtypes, and so is no concern of a tracer."""

    def stand_in(x: Array) -> Any:
        return blank(x.shape, x.dtype) if isinstance(x, Tensor) else x

    return lambda *args, **kwargs: function(*map(stand_in, args), **{key: stand_in(x) for key, x in kwargs.items()})


@implements(np.may_share_memory)
def may_share_memory(a: Array, b: Array, max_work: object = None) -> bool:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return base_of(a) is base_of(b)
    return np.may_share_memory(*[base_of(x)._storage.value if isinstance(x, Tensor) else x for x in (a, b)])


_heaviside = Primitive(np.heaviside)


def heaviside(x1: Array, x2: Array) -> Any:
    """Flat in `x1`. But `x2` is the value at 0, and may need a gradient."""
    steps = _heaviside(x1, x2)
    return np.where(np.equal(x1, 0), x2, steps) if needs_gradient(x2) else steps


CONSTANTS = """
    isnan isinf isfinite isposinf isneginf
    logical_and logical_or logical_not logical_xor bitwise_and bitwise_or bitwise_xor invert
    floor ceil trunc rint fix round around floor_divide
    nanargmax nanargmin argpartition argwhere nonzero flatnonzero count_nonzero
    lexsort searchsorted digitize isin isclose allclose array_equal array_equiv isreal iscomplex
""".split()
SHAPE_QUERIES = """
    shape ndim size result_type can_cast common_type iscomplexobj isrealobj einsum_path
    diag_indices_from tril_indices_from triu_indices_from
""".split()

FUNCTIONS.update({getattr(np, name): constant(getattr(np, name)) for name in CONSTANTS})
FUNCTIONS[np.linalg.matrix_rank] = constant(np.linalg.matrix_rank)
FUNCTIONS.update({getattr(np, name): _of_the_shape(getattr(np, name)) for name in SHAPE_QUERIES})
