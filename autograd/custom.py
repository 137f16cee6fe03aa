"""`primitive`: a new op from a function and its rules, guarded so that a slip can't corrupt a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import errors, snapshots
from autograd.graph import Array, mode
from autograd.tensor import Primitive, Rule, Tensor, wrap
from autograd.trees import leaves, tree_map


def primitive(
    forward: Callable[..., Any], *rules: Rule | None, elementwise: bool | None = None, name: str | None = None
) -> Callable[..., Any]:
    """Make `forward`, a function of ndarrays, differentiable.

    Give one rule for each positional argument: `rule(g, out, *args, **kwargs)` returns that
    argument's gradient, where `g` is the gradient of the output. The engine undoes broadcasting.
    Rules written in plain NumPy also give higher derivatives, pictures and compiled code.

    >>> cube = primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, elementwise=True)
    >>> x = Tensor(2.0, requires_grad=True)
    >>> cube(x).backward()
    >>> x.grad
    array(12.)
    """
    plain = Primitive(forward, name=name, elementwise=elementwise)

    def guarded_forward(*args: Any, **kwargs: Any) -> np.ndarray:
        out = forward(*map(read_only, args), **tree_map(read_only, kwargs))
        if out is None or isinstance(out, (tuple, Tensor)):
            raise TypeError(
                f"{plain.name} must return one ndarray, not {type(out).__name__}. "
                "Pass each Tensor that it uses as an argument, and stack several results into one."
            )
        return snapshots.numbers(out)  # a copy: `forward` may reuse its buffer

    guarded = [rule and _guard(rule, plain.name, i) for i, rule in enumerate(rules)]
    op = Primitive(guarded_forward, *guarded or [None], name=plain.name, elementwise=plain.elementwise)

    @functools.wraps(forward)
    def call(*args: Any, **kwargs: Any) -> Any:
        options = [leaf for leaf in leaves(kwargs) if isinstance(leaf, Tensor)]
        nested = [leaf for arg in args if not isinstance(arg, Tensor) for leaf in leaves(arg)]
        if options or any(isinstance(leaf, Tensor) for leaf in nested):
            raise TypeError(f"{op.name} takes each Tensor as a positional argument of its own, so that it has a rule.")
        if not any(isinstance(arg, Tensor) for arg in args):
            return forward(*args, **kwargs)
        for i, arg in enumerate(args):
            if isinstance(arg, Tensor) and arg.requires_grad and mode.recording and not any(op.rules[i : i + 1]):
                raise errors.unsupported(f"Argument {i} of {op.name}")
        return op(*args, **tree_map(_private, kwargs))

    return call


def read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _private(option: Any) -> Any:
    return snapshots.take(option) if isinstance(option, np.ndarray) else option


def _scratch(value: Any) -> Any:
    """What a rule is handed: if it writes to it, the graph is untouched."""
    return wrap(value.frozen(), value.node) if isinstance(value, Tensor) else read_only(value)


def _guard(rule: Rule, name: str, position: int) -> Rule:
    @functools.wraps(rule)
    def guarded_rule(g: Array, out: Array, *args: Any, **kwargs: Any) -> Array:
        try:
            gradient = rule(g.copy(), _scratch(out), *map(_scratch, args), **tree_map(read_only, kwargs))
        except (TypeError, ValueError) as error:
            error.add_note(
                f"This came from rule {position} of {name}. It is called as rule(g, out, *args, **kwargs), "
                "may not write to out or args, and is handed Tensors for higher derivatives and by jit."
            )
            raise
        if gradient is None or isinstance(gradient, tuple):
            raise TypeError(f"Rule {position} of {name} must return one gradient. Give each argument its own rule.")
        return gradient if isinstance(gradient, Tensor) else snapshots.numbers(gradient)

    return guarded_rule
