"""Simplify: share repeated work and drop idle work, without changing a bit of any result.

Constants need no folding here, because the tracer never notes an op whose inputs are all constant.
"""

import operator

import numpy as np

from autograd.engine import snapshots
from autograd.graph import Array
from autograd.ops.randomness import sample
from autograd.program.program import Instruction, Program, Var, guard


def simplify(program: Program) -> None:
    same: dict = {}  # a variable -> an earlier one that equals it
    seen: dict = {}

    def earliest(x: Array) -> Array:
        if isinstance(x, Var) and x.source == "constant":
            return seen.setdefault(fingerprint(x), x)
        return same.get(x, x) if isinstance(x, Var) else x

    kept = []
    for step in program.instructions:
        step.args = [earliest(arg) for arg in _with_uniform_constants_shrunk(step)]
        key = step.op, tuple(x if isinstance(x, Var) else fingerprint(x) for x in step.args), fingerprint(step.kwargs)
        if operand := _unchanged_operand(step):
            same[step.out] = operand
        elif key in seen and step.op is not sample:
            same[step.out] = seen[key]
        else:
            seen[key] = step.out
            kept.append(step)
            continue
        if same[step.out].source == "computed":
            twin = same[step.out]
            twin.gradient_of = twin.gradient_of or (None if twin.name else step.out.gradient_of)
            twin.name = twin.name or step.out.name.removeprefix(f"{step.op.name}#")

    program.writes = {target: earliest(new) for target, new in program.writes.items() if earliest(new) is not target}
    program.new_grads = [(tensor, earliest(var)) for tensor, var in program.new_grads]
    for result in program.results:
        result.var, result.grad = earliest(result.var), earliest(result.grad)

    needed = {*program.outputs, *program.writes.values()}
    program.instructions = []
    for step in reversed(kept):
        if step.out in needed or step.op in (guard, sample) or step.may_change_shape:  # len() may have read it
            needed.update(step.reads)
            program.instructions.append(step)
    program.instructions.reverse()


def _with_uniform_constants_shrunk(step: Instruction) -> list:
    """A constant that is full of one number, as the gradient of a sum is, need not be read from memory."""
    if not (step.is_ufunc and any(x.source != "constant" and x.layout == step.out.layout for x in step.reads)):
        return step.args
    return [Var(np.array(x.value.flat[0]), "constant") if _is_uniform(x) else x for x in step.args]


def _is_uniform(x: Array) -> bool:
    if not (isinstance(x, Var) and x.source == "constant" and x.value.size > 1):
        return False
    return snapshots.same_bits(x.value, np.broadcast_to(x.value.flat[0], x.shape))


def _unchanged_operand(step: Instruction) -> Var | None:
    """The operand that an op such as `x * 1` merely hands on."""
    like, args = step.like, step.args
    if like in (np.astype, np.copy, np.reshape, np.broadcast_to, np.positive) or (
        like is operator.getitem and args[1:] == [...]
    ):
        candidates = args[:1]
    elif like is operator.setitem and args[2:] == [...]:
        candidates = args[1:2]
    elif like is np.multiply and step.out.dtype.kind != "c":  # a complex inf times 1 has a NaN in it
        candidates = [x for x, other in (args, args[::-1]) if _is_one(other)]
    else:
        return None
    return next((x for x in candidates if isinstance(x, Var) and x.layout == step.out.layout), None)


def _is_one(x: Array) -> bool:
    return x.source == "constant" and bool(np.all(x.value == 1)) if isinstance(x, Var) else x == 1


def fingerprint(x: Array) -> Array:
    """Something hashable that is equal only for equal options or constants."""
    if isinstance(x, Var):
        return x.contents
    if isinstance(x, np.ndarray | np.generic):
        return x.shape, x.strides, x.dtype, x.tobytes()
    if isinstance(x, dict):
        return dict, fingerprint(list(x.items()))
    if isinstance(x, list | tuple):
        return type(x), *map(fingerprint, x)
    if x is None or x is ... or isinstance(x, int | float | complex | str | slice | np.dtype):
        return type(x), repr(x)
    return id(x)
