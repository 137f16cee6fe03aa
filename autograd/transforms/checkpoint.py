"""`checkpoint`: trade time for memory by keeping a function's ops but not their results."""

import functools
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

from autograd.engine import cache
from autograd.engine.blocks import Block
from autograd.engine.bundles import nodes_of, pick
from autograd.engine.interpreters import Nested
from autograd.engine.wrappers import Wrapper
from autograd.graph import Array, Options, clock
from autograd.tensor import Primitive

P = ParamSpec("P")
R = TypeVar("R")


def checkpoint(f: Callable[P, R]) -> Callable[P, R]:
    """`f`, with its intermediate results dropped and computed again during the backward pass.

    It is the recorded ops that run again, not `f`. So they see the same weights and the same
    dropout masks, and `f`'s side effects happen once.
    """
    return Forgetful(f)


class Forgetful(Wrapper):
    def __call__(self, *args: object, **kwargs: object) -> Array:
        return _box(functools.partial(self.__wrapped__, *args, **kwargs))


class Checkpoint(Block):
    """Gives the ops a box in pictures."""

    def forward(self, call: Callable[[], Array]) -> Array:
        forgetter = Forgetter()
        result = forgetter.run(call)
        for each in forgetter.caches:  # a derivative taken inside will have filled them again
            each.clear()
        return result


Checkpoint.__name__ = "checkpoint"  # the title of the box
_box = Checkpoint()


class Forgetter(Nested):
    """Treats each result as a graph treats a large one, but caches none. It keeps whatever came from outside."""

    def __init__(self) -> None:
        super().__init__()
        self.since = next(clock)
        self.caches: list[cache.Cache] = []

    def apply(self, op: Primitive, args: Sequence[Array], kwargs: Options) -> Array:
        result = self.outer.apply(op, args, kwargs)
        for node in nodes_of(result) if op.pure else ():
            if node.cache and type(node.cache) is not cache.Cache:  # another feature has taken charge of its values
                break
            for i in node.cache.dropped if node.cache else ():
                if i != cache.OUT and node.parents[i].time < self.since:
                    node.args[i] = args[i].storage.read()
            node.cache = None
            cache.trim(node, args if node.op is not pick else None, small=0, since=self.since)
            if node.cache:
                node.cache.clear()
                self.caches.append(node.cache)
        return result
