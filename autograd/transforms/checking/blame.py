"""Which op is to blame for a wrong gradient: each rule in the graph is tried alone, on the numbers that it saw."""

from __future__ import annotations

import numpy as np

from autograd.engine.bundles import Bundle
from autograd.engine.graphs import Graph, Operation
from autograd.engine.sums import whole
from autograd.graph import Array
from autograd.tensor import Tensor
from autograd.transforms.checking.differences import compare

MOST_NAMED = 3


@np.errstate(all="ignore")
def blame(result: Tensor, rtol: float) -> str:
    """A sentence for each rule that is wrong, last op first."""
    found: dict[tuple, str] = {}
    for operation in reversed(Graph(result).operations):
        for i in operation.parents if not _has_helper(operation) else ():
            if (operation.op, i) not in found and (words := _fault(operation, i, rtol)):
                found[operation.op, i] = words
    if not found:
        return "Each op's rule is right by itself, so look for a kink, or for a cut such as detach() or .data."
    return " ".join([*found.values()][:MOST_NAMED]) + " Mend the rule, or move off a kink or the edge of the domain."


def _has_helper(operation: Operation) -> bool:
    """An argument with no rule may be made from another, whose rule covers both. Neither can then be moved alone."""
    op = operation.op
    return op.is_plain and not op.joint and any(op.rules[i] is None for i in operation.parents)


def _fault(operation: Operation, i: int, rtol: float) -> str:
    """Move one argument in a random direction, and watch a random blend of the output."""
    op, args, kwargs, out, rng = operation.op, operation.args, operation.kwargs, operation.out, np.random.default_rng(0)
    if isinstance(x := args[i], tuple) or not np.isfinite(x).all():
        return ""
    direction = _random_like(x, rng) * (abs(x) if x.any() else 1)  # zeros stay put, since kinks gather there
    g = Bundle(_random_like(y, rng) for y in out) if isinstance(out, tuple) else _random_like(out, rng)
    terms = np.where(is_used := np.isfinite(out), np.asarray(g) * np.asarray(out), 0)

    def blend(t: float) -> np.ndarray:
        try:
            moved = op.forward(*args[:i], np.asarray(x + t * direction), *args[i + 1 :], **kwargs)
        except (ValueError, ArithmeticError):
            return np.array([np.nan])
        return np.sum(np.asarray(g) * np.asarray(moved), where=is_used).real.reshape(1)

    sent = dict(op.pull(g, out, args, kwargs, [i])).get(i, 0)
    ours = np.sum(whole(sent) * direction).real.reshape(1)
    numeric, agrees = compare(ours, blend, 0.0, np.finfo(terms.dtype).eps * abs(terms).sum().reshape(1), rtol, 0)
    if agrees.all() or not np.isfinite(numeric).all():
        return ""
    which = f" for its argument {i}" * (len(args) > 1)
    ratio = ours[0] / numeric[0]
    how = f": along one random direction it gives {ratio:.6g} times the true slope" if np.isfinite(ratio) else ""
    return f"The rule of {op.name}{which} is wrong{how}."


def _random_like(x: Array, rng: np.random.Generator) -> np.ndarray:
    real = rng.uniform(0.5, 1.5, np.shape(x))
    return np.asarray(real + 1j * rng.uniform(0.5, 1.5, np.shape(x)) if np.iscomplexobj(x) else real)
