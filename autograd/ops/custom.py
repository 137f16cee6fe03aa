"""`primitive`: a new op from a function and its rules, guarded so that a slip can't corrupt a graph."""

import functools
from typing import Any

import numpy as np

from autograd.engine import errors
from autograd.engine.bundles import several
from autograd.engine.dispatch import Function
from autograd.engine.inputs import numbers
from autograd.engine.snapshots import read_only, snapshot
from autograd.engine.trees import leaves, tree_map
from autograd.graph import Array, recording
from autograd.tensor import Primitive, Rule, Tensor, wrap


def primitive(
    forward: Function, *rules: Rule, elementwise: bool | None = None, name: str | None = None, outputs: int = 1
) -> Function:
    """Make `forward`, a function of ndarrays, differentiable.

    Give one rule for each positional argument: `rule(g, out, *args, **kwargs)` returns that
    argument's gradient, where `g` is the gradient of the output. The engine undoes broadcasting.
    Rules written in plain NumPy also give higher derivatives, pictures and compiled code.
    With several `outputs`, `forward` returns a tuple, and so `g` and `out` are tuples.

    >>> cube = primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, elementwise=True)
    >>> x = Tensor(2.0, requires_grad=True)
    >>> cube(x).backward()
    >>> x.grad
    array(12.)
    """
    plain = Primitive(forward, name=name, elementwise=elementwise)

    protect = _protection(forward)

    def guarded_forward(*args: object, **kwargs: object) -> Array:
        out = forward(*map(protect, args), **tree_map(protect, kwargs))
        parts = out if outputs > 1 and isinstance(out, tuple) else [out]
        if len(parts) != outputs or any(part is None or isinstance(part, (tuple, Tensor)) for part in parts):
            expected = f"a tuple of {outputs} ndarrays" if outputs > 1 else "one ndarray"
            raise TypeError(
                f"{plain.name} must return {expected}, not this {type(out).__name__}. "
                "Pass each Tensor that it uses as an argument, and give the number of results as outputs=."
            )
        return tuple(map(numbers, parts)) if outputs > 1 else numbers(out)  # copies: `forward` may reuse its buffers

    guarded = [rule and _guard(rule, plain.name, i) for i, rule in enumerate(rules)]
    make = several if outputs > 1 else Primitive
    op = make(guarded_forward, *guarded or [None], name=plain.name, elementwise=plain.elementwise, pure=plain.is_ufunc)

    op.is_plain = False

    @functools.wraps(forward)
    def call(*args: object, **kwargs: object) -> Any:
        options = [leaf for leaf in leaves(kwargs) if isinstance(leaf, Tensor)]
        nested = [leaf for arg in args if not isinstance(arg, Tensor) for leaf in leaves(arg)]
        if options or any(isinstance(leaf, Tensor) for leaf in nested):
            raise TypeError(f"{op.name} takes each Tensor as a positional argument of its own, so that it has a rule.")
        if not any(isinstance(arg, Tensor) for arg in args):
            return forward(*args, **kwargs)
        for i, arg in enumerate(args):
            if isinstance(arg, Tensor) and arg.requires_grad and recording.get() and not any(op.rules[i : i + 1]):
                raise errors.unsupported(f"Argument {i} of {op.name}")
        return op(*args, **tree_map(_private, kwargs))

    return call


def _protection(function: Function) -> Function:
    """Arrays are handed over read-only. But `ufunc.at` pays no heed to that, so code that may call it gets copies."""
    may_call_at = "at" in getattr(getattr(function, "__code__", None), "co_names", ())
    return (lambda x: read_only(x.copy("K") if type(x) is np.ndarray else x)) if may_call_at else read_only


def _private(option: object) -> object:
    return snapshot(option) if isinstance(option, np.ndarray) else option


def _scratch(value: object, protect: Function) -> Array:
    """What a rule is handed: if it writes to it, the graph is untouched."""
    if isinstance(value, tuple):
        return tuple(_scratch(x, protect) for x in value)
    return wrap(value.storage.read(), value.node) if isinstance(value, Tensor) else protect(value)


def _guard(rule: Function, name: str, position: int) -> Rule:
    protect = _protection(rule)

    @functools.wraps(rule)
    def guarded_rule(g: Array, out: Array, *args: object, **kwargs: object) -> Array:
        try:
            gradient = rule(
                tuple(x.copy() for x in g) if isinstance(g, tuple) else g.copy(),
                _scratch(out, protect),
                *_scratch(args, protect),
                **tree_map(protect, kwargs),
            )
        except (TypeError, ValueError) as error:
            error.add_note(
                f"This came from rule {position} of {name}. It is called as rule(g, out, *args, **kwargs), "
                "may not write to out or args, and is handed Tensors for higher derivatives and by jit."
            )
            raise
        if gradient is None or isinstance(gradient, tuple):
            raise TypeError(f"Rule {position} of {name} must return one gradient. Give each argument its own rule.")
        return gradient if isinstance(gradient, Tensor) else numbers(gradient)

    return guarded_rule
