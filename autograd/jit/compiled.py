"""What `jit` returns: it keeps a few programs for a function, and makes another when none fits the call."""

from __future__ import annotations

import functools
import inspect
import itertools
import linecache
import re
import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autograd.engine.dispatch import Function
from autograd.engine.errors import JitError
from autograd.engine.modes import current
from autograd.engine.observers import observers
from autograd.engine.trees import Tree, leaves, settings
from autograd.engine.wrappers import Wrapper
from autograd.graph import Options
from autograd.jit.capture import capture, is_array_argument
from autograd.jit.changes import Changes
from autograd.jit.emit import Emitter
from autograd.jit.entry import MISS, Entry
from autograd.jit.observed import observed_call
from autograd.jit.verifying import run_and_compare
from autograd.program.facts import Fact
from autograd.program.guards import Watch
from autograd.program.program import Program
from autograd.program.simplify import simplify
from autograd.program.stand_ins import Unrepeatable
from autograd.program.vouching import Witness
from autograd.tensor import ORDINARY, Tensor, interpreter

CACHE_SIZE = 16
PATIENCE = 32  # calls that fit no program. After so many, most such calls run eagerly: a trace costs far more


class Kept(NamedTuple):
    enter: Function
    source: str
    listing: Callable[[], str]
    changes: Changes


class Compiled(Wrapper):
    """A function that runs as generated code. `source` is the code that ran last."""

    def __init__(self, f: Function, backend: str, exact: bool = False) -> None:
        super().__init__(f, backend, exact)
        self.backend = backend
        self.emitter: Callable[[Program], Emitter] = Emitter
        if backend == "numba":
            from autograd.jit.native.emitter import NativeEmitter

            self.emitter = functools.partial(NativeEmitter, exact=exact)
        self.programs: list[Kept] = []  # the most recently used first
        self.traces = self.misses = 0
        self.obstacle = "it has not been called"  # why the last call that was traced made no program
        self.lock = threading.RLock()  # a program's buffers serve one call at a time

    @property
    def source(self) -> str:
        if not self.programs:
            raise AttributeError(f"There is no source: the function runs eagerly, since {self.obstacle}.")
        return self.programs[0].listing() + self.programs[0].source

    def __call__(self, *args: object, **kwargs: object) -> Tree:
        if interpreter.get() is not ORDINARY:
            if (onlookers := observers(current(interpreter))) is None:  # such as debug, which sees each op
                return self.__wrapped__(*args, **kwargs)
            return observed_call(self, onlookers, args, kwargs)
        result = self.run(args, kwargs)
        return self.compile(self.__wrapped__, args, kwargs) if result is MISS else result

    def run(self, args: tuple, kwargs: Options) -> Tree:
        """What the program that fits the call gives, or MISS."""
        with self.lock:
            for program in self.programs:
                try:
                    result = program.enter(args, kwargs)
                except MemoryError:
                    raise
                except Exception:  # nothing has changed yet, and a new trace will fail at the user's own line
                    break
                if result is not MISS:
                    if program is not self.programs[0]:
                        self.programs.remove(program)
                        self.programs.insert(0, program)
                    return result
        return MISS

    def compile(self, eagerly: Function, args: tuple, kwargs: Options) -> Tree:
        """Make the call `eagerly`, and if possible a program for the next one."""
        with self.lock:
            self.misses += 1
            if self.misses <= PATIENCE or self.misses % PATIENCE == 0:
                try:
                    traced = self._trace(args, kwargs)
                except Unrepeatable as reason:
                    self.obstacle = str(reason)
                else:
                    return self._check_and_keep(eagerly, Entry(*traced, args, kwargs), args, kwargs)
        return eagerly(*args, **kwargs)

    def _trace(self, args: tuple, kwargs: Options) -> tuple[Program, Watch, list[Fact]]:
        """A program for this call, the facts that it rests on, and the flags that it sets. It changes nothing."""
        if any(isinstance(x, Tensor) and not x.is_leaf for x in leaves((args, kwargs))):
            raise Unrepeatable("gradients have to flow through it")
        f, names = self.__wrapped__, _argument_names(self.__wrapped__, args, kwargs)
        roots = [
            ("self", f),
            *(
                (name, x)
                for name in names
                for x in leaves(names[name]) + settings(names[name])
                if not is_array_argument(x)
            ),
        ]
        watch = Watch(roots)
        if watch.iterators:
            raise _refusal(f, watch, *_changes(watch.iterators[0]))
        if watch.opaque:
            raise Unrepeatable(f"it can reach {watch.opaque[0]}, which could change unseen")
        try:
            program = capture(f, args, kwargs, Witness(watch.code()))
            _check_repeatable(f, list(names), program, watch)
            flags = []
            if changed := watch.changed():
                after = Watch(roots)
                if not all(isinstance(fact.seen, bool) for fact in changed):
                    capture(f, args, kwargs, Witness(after.code()))
                    if again := after.changed():
                        raise _refusal(f, watch, *_changes(again[0].label))
                    raise Unrepeatable(f"it sets {changed[0].label} up on this call")
        finally:
            watch.restore()
        if changed:  # as by model.train(). The program flips them itself, so training and evaluation can take turns
            flags = after.changed()
            if not all(isinstance(fact.seen, bool) for fact in flags):
                raise _refusal(f, watch, *_changes(changed[0].label))
        _name_variables(program, names, watch)
        return program, watch, flags

    def _check_and_keep(self, eagerly: Function, entry: Entry, args: tuple, kwargs: Options) -> Tree:
        """Make this call eagerly, and keep the program if its trace came to the very same end."""
        program, changes = entry.program, Changes(entry.program, entry.watch)
        result, agrees = run_and_compare(eagerly, program, changes, args, kwargs)
        if not agrees:
            self.obstacle = "its trace did not give what eager code does"
            return result
        for var, tensor in program.state.items():  # the program works on each Tensor's own memory
            var.value = tensor.data
        simplify(program)
        emitter = self.emitter(program)
        kept = Kept(entry.finish(emitter), emitter.source, emitter.listing, changes)
        self.programs = [kept, *self.programs[: CACHE_SIZE - 1]]
        self.traces += 1
        return result


def _check_repeatable(f: Function, arguments: list[str], program: Program, watch: Watch) -> None:
    updated = [tensor.storage.value for var, tensor in program.state.items() if var in program.writes]
    if drawn := watch.drawn_from():
        fix = 'Pass them in as an argument, or draw them with autograd.draw(rng, "normal", size=...).'
        raise _refusal(f, watch, drawn[0], f"draws random numbers from {drawn[0]}, which would be frozen. {fix}")
    if program.altered:
        raise _refusal(f, watch, *_changes(arguments[program.altered[0]]))
    if stale := [label for label, x in watch.arrays if any(np.may_share_memory(x, state) for state in updated)]:
        fix = "Take .data inside the function, or keep a copy from .numpy()."
        raise _refusal(f, watch, stale[0], f"reads {stale[0]}, the .data of a Tensor that it updates. {fix}")


def _changes(label: str) -> tuple[str, str]:
    fix = "Return the value and store it outside, or keep it in a Tensor and update that in place."
    return label, f"changes {label}, which compiled code would not do. {fix}"


def _refusal(f: Function, watch: Watch, label: str, problem: str) -> JitError:
    return JitError(f"jit: {_line_that_mentions(f, label, watch)} {problem}")


def _line_that_mentions(f: Function, label: str, watch: Watch) -> str:
    """The first line with the last word of a label such as `self.log.count`, or else with an earlier word."""
    words = re.findall(r"[A-Za-z_][\w|]*", re.sub(r"\[.*?\]", "", label))
    for word, code in itertools.product(words[::-1], (function.__code__ for function in watch.functions)):
        for number in sorted({line for _, _, line in code.co_lines() if line}):
            text = linecache.getline(code.co_filename, number).strip()
            if re.search(rf"(?<![A-Za-z0-9])({word})\b", text) and not text.startswith(("def ", "@")):
                return f"{code.co_filename}, line {number} (`{text}`)"
    return getattr(f, "__name__", "the function")


def _argument_names(f: Function, args: tuple, kwargs: Options) -> Options:
    code = getattr(inspect.unwrap(f), "__code__", None)
    known = code.co_varnames[inspect.ismethod(f) : code.co_argcount] if code else ()
    return {**{known[i] if i < len(known) else f"x{i}": x for i, x in enumerate(args)}, **kwargs}


def _name_variables(program: Program, arguments: Options, watch: Watch) -> None:
    wishes = [name for name, x in arguments.items() for leaf in leaves(x) if is_array_argument(leaf)]
    for var, tensor in program.state.items():
        path = re.findall(r"[^\W\d]\w*", watch.labels.get(id(tensor), "state"))
        wishes.append(var.name or (path or ["state"])[-1])
    counts = Counter(wishes)
    for var, wish in zip([*program.arguments, *program.state], wishes, strict=True):
        var.name = wish + "#" * (counts[wish] > 1)
    for tensor, old in program.old_grads:
        if old:
            old.name = f"old_{tensor.name or 'grad#'}"
