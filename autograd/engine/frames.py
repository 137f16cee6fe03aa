"""Looking at the call stack: for the user's line, for their names, and for suspended generators.

This is the only file that inspects frames.
"""

import functools
import inspect
import itertools
import linecache
import os
import sys
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import NamedTuple

from autograd.engine.ownership import other_holders

_SUSPENDABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


_NOT_THE_USERS = {"numpy", "scipy", *sys.stdlib_module_names}


class Source(NamedTuple):
    file: str
    line: int
    code: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}  {self.code}".rstrip()


def package_of(x: object) -> str:
    """The package of a module or of its name, or that of the module that defines `x`."""
    name = x if isinstance(x, str) else x.__name__ if isinstance(x, ModuleType) else getattr(x, "__module__", "")
    return str(name).partition(".")[0]


def package_running(frame: FrameType) -> str:
    """The package whose file the frame runs. A doctest borrows a module's globals, but not its file."""
    is_from_file = frame.f_code.co_filename == frame.f_globals.get("__file__")
    return package_of(frame.f_globals.get("__name__")) if is_from_file else ""


def is_ours(package: str) -> bool:
    """Whether a package is the engine, or one that says that it is part of the product with `__glassgrad__ = True`."""
    return "__glassgrad__" in getattr(sys.modules.get(package), "__dict__", ())


@functools.cache
def is_library(package: str) -> bool:
    """Whether a package is part of Python, or installed."""
    file = str(getattr(sys.modules.get(package), "__file__", ""))
    is_installed = package != "__main__" and ("site-packages" in file or "dist-packages" in file)
    return is_installed or not sys.stdlib_module_names.isdisjoint([package, f"_{package}"])


def caller_of(frame: FrameType) -> FrameType | None:
    return frame.f_back


def caller_mentions(text: str) -> bool:
    """Whether the code that called the function that calls this has `text` among its strings."""
    return text in sys._getframe(2).f_code.co_consts


def name_of_caller(skip: int = 0) -> tuple[str, str]:
    """The package and the function that called the function that calls this."""
    frame = sys._getframe(2 + skip)
    return package_running(frame), frame.f_code.co_name


def user_frame() -> FrameType:
    """The innermost frame that runs the user's own code."""
    frame = sys._getframe(1)
    while frame.f_back and ((package := package_running(frame)) in _NOT_THE_USERS or is_ours(package)):
        frame = frame.f_back
    return frame


def describe_line(frame: FrameType | None = None) -> str:
    file, line, code = user_line(frame)
    return f"{file}, line {line} (`{code}`)"


def user_line(frame: FrameType | None = None) -> Source:
    frame = frame or user_frame()
    file, line = frame.f_code.co_filename, frame.f_lineno
    return Source(file, line, linecache.getline(file, line).strip())


class Spot(NamedTuple):
    """An expression, known by the line and the column at which it ends."""

    source: Source
    end: tuple[int | None, int | None]


def user_spot() -> Spot:
    """The expression of the user's that is being worked out."""
    frame = user_frame()
    _, line, _, column = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return Spot(user_line(frame), (line, column))


def line_that_called(function: Callable[..., object]) -> Source | None:
    """The line of the outermost call of `function` that is running, unless that line is our own."""
    frame: FrameType | None = sys._getframe(1)
    caller = None
    while frame:
        caller, frame = frame.f_back if frame.f_code is function.__code__ else caller, frame.f_back
    return user_line(caller) if caller and not is_ours(package_running(caller)) else None


def rest_of_block(most: int = 30) -> list[Source]:
    """The user's line, and those after it in the same block."""
    file, first, _ = user_line()
    texts = [linecache.getline(file, line).rstrip() for line in range(first, first + most)]
    margin = texts[0].removesuffix(texts[0].lstrip())
    inside = itertools.takewhile(lambda text: text.startswith(margin) or not text, texts)
    return [Source(file, first + k, text.strip()) for k, text in enumerate(inside)]


def local_variables(frame: FrameType) -> list[tuple[str, object]]:
    held = [frame.f_locals]
    found = list(held[0].items())
    # Before Python 3.13 this is a copy that the frame keeps, and it would keep deleted graphs alive.
    is_copy = type(held[0]) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and frame.f_trace is None and other_holders(held, 0) == 1:
        held[0].clear()
    return found


def our_variables() -> list[object]:
    """What the engine's own functions hold, back to where the user called it."""
    frame, last, found = sys._getframe(2), user_frame(), list[object]()
    while frame is not last and frame.f_back:
        found += [value for _, value in local_variables(frame)]
        frame = frame.f_back
    return found


def user_frames() -> Iterator[FrameType]:
    """The user's innermost frame, and its callers in the same file."""
    frame: FrameType | None = user_frame()
    module = frame and frame.f_globals
    while frame and frame.f_globals is module:
        yield frame
        frame = frame.f_back


def visible_variables() -> list[tuple[str, object]]:
    """What the user's code can see, nearest first."""
    stack = list(user_frames())
    return [pair for frame in stack for pair in local_variables(frame)] + list(stack[0].f_globals.items())


def result_is_discarded() -> bool:
    """Whether what the running op returns is dropped at once, as by the statement `np.log(t).sum()`."""
    import dis

    frame: FrameType | None = sys._getframe(2)
    while frame:
        following = (dis.opname[code] for code in frame.f_code.co_code[frame.f_lasti + 2 :: 2])
        instruction = next((name for name in following if name != "CACHE"), "")
        if instruction != "RETURN_VALUE" and not (instruction == "JUMP_FORWARD" and is_ours(package_running(frame))):
            return instruction == "POP_TOP" and "map" not in frame.f_code.co_names  # map is a caller with no frame
        frame = frame.f_back
    return False


def enclosing_generator(skip: int) -> FrameType | None:
    """The generator or coroutine that is entering a `with` block, or None if it is a plain function.

    A generator behind `@contextmanager`, or a pytest fixture, yields in order to hand its block on to its caller.
    """
    frame: FrameType | None = sys._getframe(skip)
    while frame and frame.f_code.co_name in ("__enter__", "enter_context"):
        frame = frame.f_back
    while frame and frame.f_code.co_flags & _SUSPENDABLE:
        caller = frame.f_back
        if not caller or package_running(caller) not in ("contextlib", "_pytest"):
            return frame
        while caller and package_running(caller) == "contextlib":
            caller = caller.f_back
        frame = caller
    return None


def is_running(generator: FrameType) -> bool:
    return generator.f_back is not None
