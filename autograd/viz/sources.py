"""The line of the user's code that made each node. Only `debug` fills it in."""

from __future__ import annotations

import linecache
import os
import sys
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
