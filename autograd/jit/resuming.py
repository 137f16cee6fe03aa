"""Loading generated source, and finishing a call of it that Ctrl-C cut short while it was updating state."""

import dis
import itertools
import linecache
import re
import textwrap
import weakref
from types import TracebackType

from autograd.engine.dispatch import Function
from autograd.engine.frames import is_ours, package_running
from autograd.jit.emit import Emitter

_files = itertools.count(1)


class Mismatch(Exception):
    """Native code met a guard that failed, and has changed nothing."""


def load(emitter: Emitter) -> tuple[Function, Function]:
    """The generated function, and one that takes an error from it and gives its outputs, or None if nothing changed."""
    file, lines, namespace = f"<jit {next(_files)}>", emitter.source.splitlines(True), emitter.namespace
    exec(compile(emitter.source, file, "exec"), namespace)
    step = namespace.pop("step")
    linecache.cache[file] = len(emitter.source), None, lines, file  # for tracebacks
    weakref.finalize(step, linecache.cache.pop, file, None)
    code, first_write = step.__code__, len(lines) - len(emitter.body) + emitter.first_write

    def finish(error: BaseException) -> tuple | None:
        place: TracebackType | None = error.__traceback__
        while place and place.tb_frame.f_code is not code:
            place = place.tb_next
        if not place or place.tb_lineno <= first_write:
            return None
        stopped_at, *rest = lines[place.tb_lineno - 1 :]
        # Python raises KeyboardInterrupt just after a call returns. A call that wrote in place must not be made twice.
        inner = place.tb_next and package_running(place.tb_next.tb_frame)  # the function called, or a signal's handler
        was_called = "CALL" in dis.opname[code.co_code[place.tb_lasti]] and not (
            inner == "numpy" or is_ours(inner or "")
        )
        if was_called and (in_place := re.fullmatch(r" *(\w+ = )?[\w.]+\([^()]*?(?:out=(\w+))?\)\n", stopped_at)):
            name, target = in_place.groups()
            stopped_at = stopped_at if name and not target else f"    {name or ''}{target}\n"
        variables = {**namespace, **place.tb_frame.f_locals}
        exec(textwrap.dedent("".join([stopped_at, *rest[:-1]])) if rest else "", variables)
        return eval(lines[-1].replace("return", "", 1).strip(), variables)

    return step, finish
