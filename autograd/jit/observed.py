"""A compiled call while observers look on. Its program gives the results, so being watched changes no number.

For a close look, the call is wound back and run again eagerly. Then the program's results are put back.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from autograd.engine.modes import current, run_with
from autograd.engine.observers import Observer
from autograd.engine.trees import Tree, leaves
from autograd.graph import Array, Options
from autograd.jit.changes import Changes, saved
from autograd.jit.entry import MISS
from autograd.tensor import ORDINARY, Tensor, interpreter

if TYPE_CHECKING:
    from autograd.jit.compiled import Compiled


def observed_call(compiled: Compiled, onlookers: list[Observer], args: tuple, kwargs: Options) -> Tree:
    in_charge, wind_back, seen = current(interpreter), None, {}

    def eagerly(*args: object, **kwargs: object) -> Tree:
        before = [each.passes for each in onlookers]
        result = run_with(interpreter, in_charge, compiled.__wrapped__, *args, **kwargs)
        for each, passes in zip(onlookers, before, strict=True):
            places = (i for i, x in enumerate(leaves(result)) if each.loss is not None and _number(x) == each.loss)
            seen[each] = each.passes - passes, next(places, None)
        return result

    def needs_a_look(changes: Changes) -> bool:
        return any(changes not in x.compiled or (x.compiled[changes][0] and x.wants_a_look()) for x in onlookers)

    with compiled.lock:
        for each in onlookers:
            each.before_step()
        if unseen := [program.changes for program in compiled.programs if needs_a_look(program.changes)]:
            wind_back = saved(unseen, args, kwargs)
        traces, result = compiled.traces, compiled.run(args, kwargs)
        if result is MISS:
            result = run_with(interpreter, ORDINARY, compiled.compile, eagerly, args, kwargs)
            if compiled.traces == traces:
                return result
        elif wind_back and (changes := compiled.programs[0].changes) in unseen:
            put_back = saved(unseen, args, kwargs)
            try:
                wind_back()
                for fact in changes.watch.changed():  # such as a `training` flag that the step sets
                    fact.restore()
                with np.errstate(all="ignore"):
                    eagerly(*args, **kwargs)
            finally:
                put_back()
        for each in onlookers:
            if each in seen:  # how many passes this program makes, and which of its results is the loss
                each.compiled[compiled.programs[0].changes] = seen[each]
                continue
            passes, place = each.compiled[compiled.programs[0].changes]
            for _ in range(passes):
                each.count(None if place is None else _number(leaves(result)[place]), is_compiled=True)
    return result


def _number(x: Array) -> Array:
    x = x.storage.read(keep=False) if isinstance(x, Tensor) else x
    return x if type(x) is float else x.item() if isinstance(x, (np.ndarray, np.generic)) and x.size == 1 else None
