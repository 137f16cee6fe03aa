"""Trace a function on its first row, and run that program on all the rows.

If anything suggests that another row could go another way, there is no result, and `vmap` loops instead.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from autograd.engine import runs
from autograd.engine.bundles import pick
from autograd.engine.dispatch import Function
from autograd.engine.inputs import as_tensor
from autograd.engine.modes import current
from autograd.engine.observers import is_ordinary
from autograd.engine.sums import unbroadcast
from autograd.engine.trees import Tree, leaves, rebuild
from autograd.graph import Array
from autograd.ops.batching import Call, Marks, batched, with_rows
from autograd.program.guards import Watch
from autograd.program.program import Instruction, Var, guard
from autograd.program.stand_ins import Unrepeatable
from autograd.program.tracer import Tracer
from autograd.program.vouching import Witness, with_profile
from autograd.tensor import Primitive, Tensor, interpreter
from autograd.transforms.vmap.rehearsal import RowTracer


def all_at_once(f: Function, columns: Sequence[Array], whole: Sequence[object] | None = None) -> tuple[Tree] | None:
    """The stacked results of `f` on each row, in a tuple. `whole` is all else that the user's code can reach."""
    if not isinstance(current(interpreter), Tracer) and not is_ordinary():
        return None  # such as debug, which should name the user's lines
    return with_profile(None, lambda: _traced_and_replayed(f, columns, whole))  # it does its own witnessing


def _traced_and_replayed(f: Function, columns: Sequence[Array], whole: Sequence[object] | None) -> tuple[Tree] | None:
    tracer, run = RowTracer(), runs.run.get()
    watch, cuts = (
        whole and Watch([("f", x) for x in whole if not isinstance(x, np.ndarray)]),
        len(run.cuts) if run else 0,
    )
    ties = nested.ties if (nested := runs.nested_run()) else []
    ties_before = len(ties)
    refusals = [(each, each.refusal) for each in (run, tracer.host) if isinstance(each, (runs.Run, Tracer))]
    try:
        call: Function = functools.partial(f, *map(tracer.first_row, columns))
        if watch and (watch.iterators or watch.opaque):
            return None
        if watch and not watch.is_only_arithmetic:
            call, tracer.has_witness = functools.partial(Witness(watch.code()).run, call), True
        result = tracer.run(call)
        outputs = tracer.run(tracer.outputs, result)
        if tracer.refusal or (watch and (watch.changed() or watch.drawn_from())) or (run and len(run.cuts) > cuts):
            raise Unrepeatable("a row has an effect on the next")
        if len(ties) > ties_before:
            raise Unrepeatable("a second derivative has to settle the ties of each row")
        return (rebuild(result, _replay(tracer, outputs, len(columns[0]))),)
    except (Unrepeatable, Exception):  # if the fault is the function's, the loop will meet it too
        del ties[ties_before:]
        if watch:
            watch.restore()
        for each, refusal in refusals:  # what failed in the rehearsal is no concern of theirs
            each.refusal = refusal  # type: ignore[assignment]
        return None
    finally:
        tracer.close()


def _replay(tracer: RowTracer, outputs: list[tuple], size: int) -> list[Array]:
    steps: list[Instruction] = []
    last_use: dict[Var, Instruction | None] = {var: None for var, _, _ in outputs}
    for step in reversed(tracer.program.instructions):
        if step.out in last_use or step.op is guard or step.may_change_shape:
            steps.append(step)
            for var in step.reads:
                last_use.setdefault(var, step)
    values, rows = dict(tracer.inputs), tracer.rows

    def value_of(x: Array, is_live: bool) -> Array:
        x = values.get(x, x.value) if isinstance(x, Var) else x
        return x.detach() if isinstance(x, Tensor) and x.node and not is_live else x

    for step in reversed(steps):
        live, marks = tracer.live.get(step, ()), [isinstance(x, Var) and x in rows for x in step.args]
        call = Call(step.op, [value_of(x, i in live) for i, x in enumerate(step.args)], step.kwargs)
        if step.op is guard:
            if not np.all(call.args[0] == call.args[1]):
                raise Unrepeatable("the rows take different branches")
        elif step.op is pick:
            values[step.out] = call.args[0][step.kwargs["index"]]
        else:
            values[step.out] = (
                on_rows(call, marks, size, step.out.value) if any(marks) else call.op(*call.args, **call.kwargs)
            )
        if any(marks):
            rows.add(step.out)
        for var in step.reads:
            if last_use[var] is step:
                values.pop(var, None)

    taken = [x for x in tracer.inputs.values() if type(x) is np.ndarray]

    def stacked(var: Var, is_tensor: bool, is_live: bool) -> Array:
        y = value_of(var, is_live) if var in rows else with_rows(value_of(var, is_live), size)
        is_fresh = type(y) is np.ndarray and y.flags.writeable and not any(np.may_share_memory(y, x) for x in taken)
        taken.extend([y] * is_fresh)
        if is_tensor:
            return as_tensor(y if is_fresh else y.copy())
        return y.numpy() if isinstance(y, Tensor) else y if is_fresh else y.copy()

    return [var and stacked(var, *form) for var, *form in outputs]


def on_rows(call: Call, marks: Marks, size: int, like: Array) -> Array:
    """An op's result for each row, given one row's."""
    op, args, kwargs, _ = call
    if lifted := batched(call, marks, size):
        result = lifted.op(*lifted.args, **lifted.kwargs)
    elif op.inline:
        result = _with_batched_rules(op, marks)(*args, **kwargs)
    else:
        results = [
            op(*[x[row] if mark else x for x, mark in zip(args, marks, strict=True)], **kwargs) for row in range(size)
        ]
        result = [*map(np.stack, zip(*results, strict=True))] if isinstance(like, tuple | list) else np.stack(results)
    for ours, one in zip(leaves(result), leaves(like), strict=True):
        if ours.shape != (size, *(one := np.asarray(one)).shape) or ours.dtype != one.dtype:
            raise Unrepeatable("the rows differ in shape")
    return result


def over_rows(f: Function, args: Sequence[Array], marks: Marks) -> Tree:
    """Map our own code, which has no effects to look out for, over the marked arguments."""
    places = [i for i, mark in enumerate(marks) if mark]

    def on_row(*row: Array) -> Tree:
        chosen = dict(zip(places, row, strict=True))
        return f(*[chosen[i] if i in chosen else as_tensor(x) for i, x in enumerate(args)])

    if not (found := all_at_once(on_row, [args[i] for i in places])):
        raise Unrepeatable("a rule can't be batched")
    return found[0]


def _with_batched_rules(op: Primitive, marks: Marks) -> Primitive:
    """For an op that is made of others, but has rules of its own: map the function, and map each rule."""

    def rule(position: int) -> Function:
        def pull(g: Array, out: Array, *args: Array, **kwargs: object) -> Array:
            def one(g: Array, out: Array, *args: Array) -> Array:
                return unbroadcast(dict(op.pull(g, out, args, kwargs, [position]))[position], args[position], op)

            rows = over_rows(one, [g, out, *args], [True, True, *marks])
            return rows if isinstance(g, Tensor) else rows.numpy() if isinstance(rows, Tensor) else rows

        return pull

    def forward(*args: Array, **kwargs: object) -> Array:
        rows = over_rows(functools.partial(op.forward, **kwargs), args, marks)
        return rows.numpy() if isinstance(rows, Tensor) and not any(isinstance(x, Tensor) for x in args) else rows

    return Primitive(
        forward, *[rule(i) if each else None for i, each in enumerate(op.rules)], name=op.name, inline=True
    )
