"""What `jit` returns: it keeps a few programs for a function, and makes another when none fits the call."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import linecache
import re
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from autograd.engine.errors import JitError
from autograd.engine.modes import current
from autograd.engine.trees import leaves
from autograd.jit.capture import capture, is_array_argument
from autograd.jit.emit import Emitter
from autograd.jit.entry import MISS, Entry
from autograd.jit.guards import Watch
from autograd.program.program import Program, Result, Var
from autograd.program.simplify import fingerprint, simplify
from autograd.program.tracer import InsideAGraph
from autograd.tensor import ORDINARY, Tensor, interpreter

CACHE_SIZE = 16
PATIENCE = 32  # calls that fit no program. After so many, most such calls run eagerly: a trace costs far more

_files = itertools.count(1)


class Compiled:
    """A function that runs as generated code. `source` is the code that ran last."""

    def __init__(self, f: Callable[..., Any], backend: str) -> None:
        functools.update_wrapper(self, f, updated=())
        self.function, self.backend = f, backend
        self.emitter = Emitter
        if backend == "numba":
            from autograd.jit.loops import LoopEmitter

            self.emitter = LoopEmitter
        self.programs: list[tuple[Callable[..., Any], str]] = []  # the most recently used first
        self.traces = self.misses = 0
        self.lock = threading.RLock()  # a program's buffers serve one call at a time

    @property
    def source(self) -> str:
        if not self.programs:
            raise AttributeError("There is no source yet: the first call generates it.")
        return self.programs[0][1]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (
            interpreter.get() is not ORDINARY and current(interpreter) is not ORDINARY
        ):  # such as debug, which sees each op
            return self.function(*args, **kwargs)
        with self.lock:
            for program in self.programs:
                try:
                    result = program[0](args, kwargs)
                except MemoryError:
                    raise
                except Exception:  # nothing has changed yet, and a new trace will fail at the user's own line
                    break
                if result is not MISS:
                    if program is not self.programs[0]:
                        self.programs.remove(program)
                        self.programs.insert(0, program)
                    return result
            self.misses += 1
            if self.misses <= PATIENCE or self.misses % PATIENCE == 0:
                with contextlib.suppress(InsideAGraph):
                    program = self._compile(args, kwargs)
                    if (result := program[0](args, kwargs)) is not MISS:
                        self.programs = [program, *self.programs[: CACHE_SIZE - 1]]
                        return result
        # Run eagerly: gradients have to flow through this call, or its arguments overlap,
        # or rounding made a compiled branch differ from the trace.
        return self.function(*args, **kwargs)

    def _compile(self, args: Any, kwargs: dict[str, Any]) -> tuple[Callable[..., Any], str]:
        if any(isinstance(x, Tensor) and not x.is_leaf for x in leaves((args, kwargs))):
            raise InsideAGraph
        f, names = self.function, _argument_names(self.function, args, kwargs)
        roots = [("self", f), *((name, x) for name in names for x in leaves(names[name]) if not is_array_argument(x))]
        before = Watch(roots)
        try:
            first = capture(f, args, kwargs)
            # A change that is made once and then stays, as by model.train(), is a fact like any other.
            watch = Watch(roots) if before.changed() else before
            program = capture(f, args, kwargs)
            for var, tensor in program.state.items():  # the program works on each Tensor's own memory
                var.value = tensor.data
            _check_repeatable(f, list(names), first, program, before, watch)
        except BaseException:
            before.restore()
            raise
        self.traces += 1
        _name_variables(program, names, watch)
        simplify(program)
        emitter = self.emitter(program)
        flags = []
        if watch is not before and all(isinstance(fact.seen, bool) for fact in before.changed()):
            before.restore()  # the program flips them itself, so that training and evaluation can take turns
            flags, watch = watch.changed(), before
        return Entry(program, _load(emitter), watch, flags, args, kwargs).enter, emitter.source

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        module = inspect.getmodule(self.function)
        if getattr(module, getattr(self, "__qualname__", ""), None) is self:
            return self.__qualname__  # type: ignore[attr-defined]
        return Compiled, (self.function, self.backend)


def _load(emitter: Emitter) -> Callable[..., Any]:
    file = f"<jit {next(_files)}>"
    exec(compile(emitter.source, file, "exec"), emitter.namespace)
    step = emitter.namespace.pop("step")
    linecache.cache[file] = len(emitter.source), None, emitter.source.splitlines(True), file  # for tracebacks
    weakref.finalize(step, linecache.cache.pop, file, None)
    return np.errstate(all="ignore")(step) if emitter.calls_numpy else step


def _check_repeatable(
    f: Any, arguments: list[str], first: Program, second: Program, before: Watch, watch: Watch
) -> None:
    changed = [*(fact.label for fact in watch.changed()), *watch.iterators, *(arguments[i] for i in first.altered)]
    updated = [var.value for var in second.writes if var.source == "state"]
    if drawn := before.drawn_from():
        problem, label = f"draws random numbers from {drawn[0]}, which would be frozen", drawn[0]
        fix = 'Pass them in as an argument, or draw them with autograd.draw(rng, "normal", size=...).'
    elif changed:
        problem, label = f"changes {changed[0]}, which compiled code would not do", changed[0]
        fix = "Return the value and store it outside, or keep it in a Tensor and update that in place."
    elif stale := [label for label, x in watch.arrays if any(np.may_share_memory(x, state) for state in updated)]:
        problem, label = f"reads {stale[0]}, the .data of a Tensor that it updates", stale[0]
        fix = "Take .data inside the function, or keep a copy from .numpy()."
    elif _outline(first) != _outline(second):
        problem, label = "did different things in two runs on the same inputs", "random|rng|time"
        fix = "Pass random numbers and times in as arguments, and create its state and generators outside."
    else:
        return
    raise JitError(f"jit: {_line_that_mentions(f, label, watch)} {problem}. {fix}")


def _line_that_mentions(f: Any, label: str, watch: Watch) -> str:
    """The first line with the last word of a label such as `self.log.count`, or else with an earlier word."""
    words = re.findall(r"[A-Za-z_][\w|]*", re.sub(r"\[.*?\]", "", label))
    for word, code in itertools.product(words[::-1], (function.__code__ for function in watch.functions)):
        for number in sorted({line for _, _, line in code.co_lines() if line}):
            text = linecache.getline(code.co_filename, number).strip()
            if re.search(rf"(?<![A-Za-z0-9])({word})\b", text) and not text.startswith(("def ", "@")):
                return f"{code.co_filename}, line {number} (`{text}`)"
    return getattr(f, "__name__", "the function")


def _outline(program: Program) -> list[Any]:
    """What must be the same in two traces of one call."""
    numbers: dict[Var, int] = {}

    def describe(x: Any) -> Any:
        x = x.var if isinstance(x, Result) else x
        if isinstance(x, Var) and x.source != "constant":
            return numbers.setdefault(x, len(numbers))
        return fingerprint(x) if isinstance(x, Var | np.generic | np.random.Generator) or not callable(x) else None

    steps = [
        (getattr(s.op.forward, "__code__", s.op.forward), *map(describe, [*s.args, s.out, *leaves(s.kwargs)]))
        for s in program.instructions
    ]
    ends = [*program.writes.values(), *program.outputs, *leaves(program.returned)]
    return [*steps, *map(describe, ends), *map(id, program.state.values())]


def _argument_names(f: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    code = getattr(inspect.unwrap(f), "__code__", None)
    known = code.co_varnames[inspect.ismethod(f) : code.co_argcount] if code else ()
    return {**{known[i] if i < len(known) else f"x{i}": x for i, x in enumerate(args)}, **kwargs}


def _name_variables(program: Program, arguments: dict[str, Any], watch: Watch) -> None:
    wishes = [name for name, x in arguments.items() for leaf in leaves(x) if is_array_argument(leaf)]
    for var, tensor in program.state.items():
        path = re.findall(r"[^\W\d]\w*", watch.labels.get(tensor, "state"))
        wishes.append(var.name or (path or ["state"])[-1])
    counts = Counter(wishes)
    for var, wish in zip([*program.arguments, *program.state], wishes, strict=True):
        var.name = wish + "#" * (counts[wish] > 1)
    for tensor, old in program.old_grads:
        if old:
            old.name = f"old_{tensor.name or 'grad#'}"
