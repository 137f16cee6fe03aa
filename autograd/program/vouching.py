"""While a function is traced, see each call that it makes, and stop at one whose answer `guards` can't follow."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from types import CodeType, FrameType, ModuleType
from typing import Any, TypeVar

from autograd.engine import frames
from autograd.engine.errors import JitError
from autograd.program.stand_ins import Unrepeatable

T = TypeVar("T")

# What these give depends only on their arguments, and on generators whose state is checked.
PURE = frozenset(
    """numpy scipy math cmath builtins operator itertools functools collections collections_abc abc typing types
    dataclasses contextlib copy copyreg numbers enum bisect heapq fractions decimal statistics string struct re
    contextvars weakref random""".split()
)
IMPURE_BUILT_INS = {"open", "input", "eval", "exec", "id", "breakpoint"}
_SILENT = {
    "importlib",
    "frozen_importlib",
    "frozen_importlib_external",
    "warnings",
    "abc",
}  # whatever they do is no input


_ours: dict[int, CodeType] = {}  # the code of ours that has been met, by id. Most calls are to it


def home_of(module: object) -> str:
    """The package of a module's name. The C half of a module, such as _operator, counts as the module."""
    return str(module).partition(".")[0].lstrip("_") if module != "__main__" else "__main__"


def with_profile(hook: Callable | None, function: Callable[[], T]) -> T:
    before: Any = sys.getprofile()
    collects = gc.isenabled()
    try:
        gc.disable()  # what the collector calls is none of the function's doing
        sys.setprofile(hook)
        return function()
    finally:
        sys.setprofile(before if callable(before) else None)
        if collects:
            gc.enable()
        if hasattr(before, "enable"):  # cProfile's hook is not a function
            before.enable()


class Witness:
    """Python's profiling hook, which is told of each call."""

    def __init__(self, followed: set[CodeType]) -> None:
        self.followed = set(map(_place, followed))
        self.printing = 0
        self.doubt = ""  # a reason to run eagerly that need not stop the trace

    def run(self, function: Callable[[], T]) -> T:
        return with_profile(self.notice, function)

    def notice(self, frame: FrameType, event: str, callee: Any) -> None:
        if id(frame.f_code) in _ours:
            return
        if callee is print and event.startswith("c_"):
            self.printing += 1 if event == "c_call" else -1
        elif frames.is_ours(_home(frame)):
            _ours[id(frame.f_code)] = frame.f_code
        elif event == "call" and _place(frame.f_code) not in self.followed:
            self.check(_home(frame), frame.f_code.co_qualname, frames.caller_of(frame))
        elif event == "c_call":
            owner = callee.__self__
            kind = owner if isinstance(owner, type) else type(owner)
            kind = next((base for base in kind.__mro__ if callee.__name__ in vars(base)), kind)
            home = owner.__name__ if isinstance(owner, ModuleType) else callee.__module__ or kind.__module__
            if (
                callee is not id or _place(frame.f_code) in self.followed
            ):  # libraries use it only for their own bookkeeping
                self.check(home_of(home), callee.__name__, frame)

    def check(self, home: str, name: str, caller: FrameType | None) -> None:
        is_entropy = "SystemRandom" in name or name == "urandom"
        is_pure = home in PURE and not (home == "builtins" and name in IMPURE_BUILT_INS) and not is_entropy
        is_pure = is_pure or name in ("RLock", "allocate_lock")  # a seeded generator makes a lock
        if (
            is_pure
            or self.printing
            or home in _SILENT
            or home.startswith("namedtuple")
            or name == "_parse_args"
            or frames.is_ours(home)
        ):
            return
        while caller and _place(caller.f_code) not in self.followed:
            if _home(caller) in _SILENT or (frames.is_ours(_home(caller)) and frames.is_library(home)):
                return
            caller = frames.caller_of(caller)
        where = frames.describe_line(caller)
        # A RandomState draws some even if it has a seed, and so does a layer whose weights are then replaced.
        if is_entropy and caller and ("RandomState" in caller.f_code.co_names or frames.is_ours(_home(caller))):
            self.doubt = f"{where} may use unseeded random numbers"
        elif is_entropy or home == "time":
            raise JitError(
                f"jit: {where} reads a clock or unseeded random numbers, so two runs would differ. "
                "Pass random numbers and times in as arguments, and create generators outside."
            )
        else:
            raise Unrepeatable(f"{where} calls {home}.{name}")


def _home(frame: FrameType) -> str:
    """Code that only passes the user's calls on, as adapt's does, counts as a plain helper and not as ours."""
    return "functools" if "__relays__" in frame.f_globals else home_of(frame.f_globals.get("__name__"))


def _place(code: CodeType) -> tuple:
    """The same for a function as adapt has compiled it again."""
    return code.co_filename, code.co_firstlineno, code.co_name
