"""Running a model without leaving a trace in it, or in the random numbers that it draws."""

import contextlib
import copy
import functools
import inspect
import random
from collections.abc import Callable, Iterator
from types import FunctionType

import numpy as np

from nn.layers.module import Module, places


def own_code(model: Module) -> list[FunctionType]:
    """The `forward` methods and plain functions in a model that are not nn's."""
    held = [model, *(place.value for place in places(model))]
    functions = [type(x).forward if isinstance(x, Module) else x for x in held]
    return [f for f in dict.fromkeys(filter(inspect.isfunction, functions)) if not str(f.__module__).startswith("nn.")]


def _rewinders(model: Module) -> Iterator[Callable[[], object]]:
    """For each source of random numbers outside the model that its code can see by name."""
    seen = [
        x for f in own_code(model) for x in (*f.__globals__.values(), *inspect.getclosurevars(f).nonlocals.values())
    ]
    for x in [np.random, random, *seen]:
        if isinstance(x, np.random.Generator):
            yield functools.partial(setattr, x.bit_generator, "state", x.bit_generator.state)
        elif x is np.random or isinstance(x, np.random.RandomState):
            yield functools.partial(x.set_state, x.get_state())
        elif x is random or type(x) is random.Random:
            yield functools.partial(x.setstate, x.getstate())


@contextlib.contextmanager
def scratch_attributes(model: Module) -> Iterator[None]:
    """Let the modules work on copies of all but their weights: running statistics, generators, caches.

    A copy of the whole model would not do, since a function that it holds may point back at the original.
    """
    modules = [module for _, module in model.named_modules()]
    originals, shared = [vars(module) for module in modules], {id(x): x for x in [*modules, *model.parameters()]}

    def copied(x: object) -> object:
        try:
            return copy.deepcopy(x, shared)
        except TypeError:  # as for an open file or a lock
            return x

    copies, rewinders = [{name: copied(x) for name, x in each.items()} for each in originals], [*_rewinders(model)]
    try:
        for module, attributes in zip(modules, copies, strict=True):
            module.__dict__ = attributes
        yield
    finally:
        for module, attributes in zip(modules, originals, strict=True):
            module.__dict__ = attributes
        for rewind in rewinders:
            rewind()
