"""The base of every feature that plugs into the forward seam."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from autograd.backward import Gradients, Step, Wanted
from autograd.engine.modes import current, run_with
from autograd.engine.storage import Storage
from autograd.graph import Array, Options
from autograd.tensor import Interpreter, Primitive, Tensor, interpreter

T = TypeVar("T")


class Nested(Interpreter):
    """An interpreter that hands all its work to the one that was in charge before. Subclasses add to that."""

    def __init__(self) -> None:
        self.outer = current(interpreter)

    def run(self, function: Callable[..., T], *args: object, **kwargs: object) -> T:
        """Call `function` with this interpreter in charge."""
        return run_with(interpreter, self, function, *args, **kwargs)

    def outside(self, function: Callable[..., T], *args: object, **kwargs: object) -> T:
        """Call `function` unseen by this interpreter."""
        return run_with(interpreter, self.outer, function, *args, **kwargs)

    def apply(self, op: Primitive, args: Sequence[object], kwargs: Options) -> Array:
        return self.outer.apply(op, args, kwargs)

    def gradients(self, seeds: Gradients, step: Step, wanted: Wanted, masked: bool = False) -> Gradients:
        return self.outer.gradients(seeds, step, wanted, masked)

    def storage_of(self, tensor: Tensor) -> Storage:
        return self.outer.storage_of(tensor)


def is_running(kind: type[Nested]) -> bool:
    """Whether an interpreter of this kind is in charge, or is handed the work."""
    each = current(interpreter)
    while isinstance(each, Nested) and not isinstance(each, kind):
        each = each.outer
    return isinstance(each, kind)
