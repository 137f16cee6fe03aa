"""Modes such as `no_grad`. Each belongs to the code inside its `with` block, and ends with that block.

Setting a ContextVar and putting it back is not enough. A generator or a task may be suspended inside
its block while other code runs, blocks may end out of order, and Ctrl-C may strike before anything
is put back. So the variable holds a `Span`, which is asked at each use whether it still applies.
"""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar, overload
from weakref import ref

from autograd.engine import frames
from autograd.graph import recording

F = TypeVar("F", bound=Callable[..., object])
T = TypeVar("T")


def run_with(variable: ContextVar, value: object, function: Callable[..., T], *args: object, **kwargs: object) -> T:
    """Call `function` with `variable` set to `value`."""
    before = variable.get()
    try:
        variable.set(value)
        return function(*args, **kwargs)
    finally:
        variable.set(before)


class Span:
    """One run of a `with` block. It passes for whichever value is in force."""

    def __init__(self, block: Setting, way_out: Callable[[], object] | None) -> None:
        self.block, self.outer = block, block.variable.get()
        self.generator = frames.enclosing_generator(skip=3)
        self.thread = threading.get_ident()  # asyncio.to_thread would hand the span on to another
        self.is_open = way_out or (lambda: True)

    def is_running(self) -> bool:
        return self.generator is None or frames.is_running(self.generator)

    def in_force(self) -> object:
        span: Any = self
        while type(span) is Span:
            if span.is_running() and span.is_open() and span.thread == threading.get_ident():
                return span.block.value
            span = span.outer
        return span

    def close(self) -> None:
        """End the span, and take any that have ended off the top of the variable."""
        self.is_open, self.generator, variable = lambda: False, None, self.block.variable
        while type(top := variable.get()) is Span and not top.is_open():
            variable.set(top.outer)

    def __bool__(self) -> bool:
        return bool(self.in_force())

    def __getattr__(self, name: str) -> object:
        return getattr(self.in_force(), name)


def current(variable: ContextVar[T]) -> T:
    value = variable.get()
    return value.in_force() if type(value) is Span else value  # type: ignore[attr-defined]


class _WayOut:
    """`__exit__`. Only the `with` statement holds what this hands out, so once that is gone, the block is over."""

    def __get__(self, block: Setting | None, kind: type) -> Callable[..., None]:
        if block is None:
            return Setting.leave
        way_out = functools.partial(Setting.leave, block)
        block.ways_out[threading.get_ident()] = ref(way_out)
        return way_out


class Setting:
    """Sets a ContextVar for the length of a `with` block, or of each call of a decorated function."""

    def __init__(self, variable: ContextVar, value: object) -> None:
        self.variable, self.value = variable, value
        self.ways_out: dict[int, Callable[[], object]] = {}

    def __enter__(self) -> None:
        way_out = self.ways_out.pop(threading.get_ident(), None)
        self.variable.set(Span(self, way_out if way_out and way_out() else None))

    __exit__ = _WayOut()

    def leave(self, *error: object) -> None:
        span, ours = self.variable.get(), []
        while type(span) is Span:
            ours += [span] * (span.block is self and bool(span.is_open()))
            span = span.outer
        if ours:  # two generators may share one block
            next((span for span in ours if span.is_running()), ours[0]).close()

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("A generator's body runs after the call has ended. Put `with no_grad():` around its ops.")

        def inside(*args: object, **kwargs: object) -> object:
            return run_with(self.variable, self.value, function, *args, **kwargs)

        async def awaited_inside(*args: object, **kwargs: object) -> object:
            with self:
                return await function(*args, **kwargs)  # type: ignore[misc]

        return functools.wraps(function)(awaited_inside if inspect.iscoroutinefunction(function) else inside)  # type: ignore[return-value]


@overload
def no_grad() -> Setting: ...
@overload
def no_grad(function: F) -> F: ...
def no_grad(function: Callable[..., object] | None = None) -> object:
    """Record nothing, in a `with` block or a decorated function."""
    pause = Setting(recording, False)
    return pause if function is None else pause(function)
