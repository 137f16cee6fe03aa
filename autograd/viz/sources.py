"""The line of the user's code that made each node. Only `debug` fills it in."""

from __future__ import annotations

import dis
import linecache
import os
import sys
from types import FrameType
from typing import NamedTuple
from weakref import WeakKeyDictionary

from autograd.graph import Node

LIBRARIES = frozenset({"autograd", "nn", "numpy", "contextlib"})


class Source(NamedTuple):
    file: str
    line: int
    code: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}  {self.code}".rstrip()


SOURCES: WeakKeyDictionary[Node, Source] = WeakKeyDictionary()


def current_source() -> Source:
    frame = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in LIBRARIES:
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    return Source(file, line, linecache.getline(file, line).strip())


def is_discarded(frame: FrameType | None) -> bool:
    """Whether what the op running in `frame` returns is dropped at once, as by the statement `np.log(t).sum()`."""
    while frame and (frame := frame.f_back):
        following = (dis.opname[code] for code in frame.f_code.co_code[frame.f_lasti + 2 :: 2])
        if (instruction := next((name for name in following if name != "CACHE"), "")) != "RETURN_VALUE":
            return instruction == "POP_TOP" and "map" not in frame.f_code.co_names  # map is a caller with no frame
    return False
