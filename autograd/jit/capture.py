"""Trace one call for `jit`: what it returns, and what it leaves changed."""

import functools

import numpy as np

from autograd.engine.dispatch import Function
from autograd.engine.errors import JitError
from autograd.engine.inputs import IMMUTABLE
from autograd.engine.trees import contents, is_nest, leaves, rebuild, settings, tree_map
from autograd.graph import Array, Options
from autograd.program.program import Program, Result, Var
from autograd.program.stand_ins import Shadow, TracedNumber, Unrepeatable
from autograd.program.tracer import Tracer
from autograd.program.vouching import Witness
from autograd.tensor import Tensor


def is_array_argument(x: Array) -> bool:
    """Arrays and constant Tensors may differ on each call. Other arguments are part of the program."""
    if isinstance(x, Tensor):
        return not x.requires_grad
    return (type(x) is np.ndarray or isinstance(x, np.generic)) and x.dtype.kind in "fciub"


def capture(f: Function, args: tuple, kwargs: Options, witness: Witness) -> Program:
    tracer = Tracer()
    tracer.has_witness = True
    arrays: list[Tensor] = []

    def stand_in(x: object) -> object:
        if is_array_argument(x):
            arrays.append(x := tracer.argument(x))
        return x

    try:
        args, kwargs = tree_map(stand_in, (args, kwargs))
        given = [*args, *kwargs.values()]
        before, _kept_alive = [*map(_identities, given)], leaves(given) + settings(given)
        returned = tracer.run(witness.run, functools.partial(f, *args, **kwargs))
        if tracer.refusal:
            raise tracer.refusal
        if witness.doubt:
            raise Unrepeatable(witness.doubt)
        tracer.program.altered = [i for i, x in enumerate(given) if _identities(x) != before[i]]
        return tracer.run(_finish, tracer, returned, arrays)
    finally:
        tracer.close()


def _identities(x: object) -> object:
    return {key: _identities(item) for key, item in contents(x).items()} if is_nest(type(x)) else id(x)


def _finish(tracer: Tracer, returned: object, arrays: list[Tensor]) -> Program:
    program = tracer.program
    program.returned = rebuild(returned, [_result(tracer, x) for x in leaves(returned)])
    if any(x.node for x in arrays):
        raise JitError("jit: the function makes an argument need a gradient. Work on a copy, or write under no_grad().")
    for var, tensor in [*zip(program.arguments, arrays, strict=True), *program.state.items()]:
        if (new := _final(tracer, tensor)) is not var:
            program.writes[var] = new
    for tensor in program.state.values():
        if isinstance(shadow := tensor.storage, Shadow) and shadow.has_new_grad():
            program.new_grads.append((tensor, _grad_of(tracer, tensor)))
    tracer.name_after_locals()
    for gradient, of in tracer.gradient_pairs:  # one array may be the gradient of several
        if of.is_named or not (gradient.gradient_of and gradient.gradient_of.is_named):
            gradient.gradient_of = of
    return program


def _final(tracer: Tracer, tensor: Tensor) -> Var:
    """The variable of something that outlives the call, with its numbers, for `verifying` to check."""
    var, value = tracer.var(tensor), tracer.stand_in(tensor)._storage.read()
    var.value = value if var.source == "computed" and value.size > 1 else var.value
    return var


def _grad_of(tracer: Tracer, tensor: Tensor) -> Var | None:
    return None if tensor.grad is None else _final(tracer, tensor.grad)


def _result(tracer: Tracer, x: object) -> object:
    if isinstance(x, Tensor):
        var = _final(tracer, x)
        if id(x) in tracer.twins and isinstance(x.storage, Shadow):  # it was there before, and will be after
            return x
        is_scalar = isinstance(x.storage.read(), np.generic) or isinstance(var.value, np.bool_)
        form = (
            "number"
            if type(x) is TracedNumber
            else "tensor"
            if not x._stands_in
            else "scalar"
            if is_scalar
            else "array"
        )
        finished = bool(x.node and x.node.notes.get("finished"))
        result = Result(var, form, x.requires_grad, finished, None if finished or x._stands_in else _grad_of(tracer, x))
    elif isinstance(x, np.ndarray):
        result = Result(Var(np.array(x), "constant"), "array")
    elif isinstance(x, np.generic) or type(x) in IMMUTABLE:
        return x
    else:
        raise JitError(
            f"jit: the function returns a {type(x).__name__}. Return arrays, Tensors and numbers, "
            "alone or in tuples, lists, dicts and dataclasses."
        )
    tracer.program.results.append(result)
    return result
