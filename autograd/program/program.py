"""A traced function: a flat list of instructions over variables of fixed shape."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np

from autograd.engine.bundles import pick
from autograd.engine.trees import Tree
from autograd.graph import Array, Options
from autograd.ops.indexing import is_basic
from autograd.ops.randomness import sample
from autograd.tensor import Primitive, Tensor

# With no output: the program holds only for calls in which `value` is what it was while tracing.
guard = Primitive(lambda value, expected: value == expected, name="guard")
_FIXED_SHAPE = np.count_nonzero, np.any, np.all, np.argmax, np.argmin, np.argsort


@dataclass(eq=False)
class Var:
    """An array. Its `value` is the one it had while tracing, which gives its shape and layout."""

    value: Array
    source: str = "computed"  # or "argument", "state", "gradient" (a `.grad` from before), "constant"
    name: str = ""
    gradient_of: Var | None = None

    @property
    def is_named(self) -> bool:
        """Whether the name is the user's, and not one made up with a running number."""
        return bool(self.name) and not self.name.endswith("#")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    @property
    def axis_order(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The axes as they lie in memory, outermost first, and the transposition that undoes that order."""
        axes = range(len(self.shape))
        order = tuple(axes if self.value.flags.c_contiguous else sorted(axes, key=lambda i: -self.value.strides[i]))
        return order, tuple(map(order.index, axes))

    @property
    def layout(self) -> tuple:
        strides = [stride for stride, size in zip(self.value.strides, self.shape, strict=True) if size > 1]
        return self.shape, self.dtype, *strides

    @cached_property
    def contents(self) -> tuple:
        return *self.layout, self.value.tobytes()


@dataclass(eq=False)
class Instruction:
    """`out = op(*args, **kwargs)`, where an argument is a Var or an option."""

    op: Primitive
    args: list
    kwargs: Options
    out: Var
    phase: str
    aliases: bool = False  # while tracing, `out` shared memory with an operand

    @property
    def like(self) -> object:
        return self.op.like

    @property
    def is_ufunc(self) -> bool:
        """Whether it is one of NumPy's own elementwise functions."""
        return self.op.is_ufunc and getattr(np, cast(np.ufunc, self.like).__name__, None) is self.like

    @property
    def is_view(self) -> bool:
        if self.like is operator.getitem:
            return is_basic(self.args[1:])
        return self.like in (np.reshape, np.transpose, np.broadcast_to)

    @property
    def may_change_shape(self) -> bool:
        """Whether the size of its result can depend on the numbers, as that of `x[x > 0]` does."""
        op = self.op
        if self.like is operator.getitem or op is sample:
            return any(x.source != "constant" and x.dtype == bool for x in self.reads[1:])
        if op is pick:
            return self.out.dtype.kind == "i"  # as from np.nonzero
        is_fixed = op is guard or op.is_ufunc or op.moves or (op.pure and op.rules) or self.like in _FIXED_SHAPE
        return not is_fixed and isinstance(self.out.value, (np.ndarray, np.generic))

    @property
    def loop_dtypes(self) -> tuple[np.dtype, ...]:
        """The dtypes that a ufunc casts its operands to."""
        given = [x.dtype if isinstance(x, Var) else np.dtype(bool) if type(x) is bool else type(x) for x in self.args]
        if not all(isinstance(x, np.dtype) or x in (int, float, complex) for x in given):
            return (np.dtype(object),) * len(given)
        return cast(np.ufunc, self.like).resolve_dtypes((*given, None))[:-1]

    @property
    def reads(self) -> list[Var]:
        return [arg for arg in self.args if isinstance(arg, Var)]


@dataclass(eq=False)
class Result:
    """A returned array, and what the caller gets it as."""

    var: Var
    form: str  # "tensor", "array", "scalar" (NumPy's) or "number" (Python's)
    needs_gradient: bool = False
    finished: bool = False
    grad: Var | None = None
    shape = property(lambda self: self.var.shape)  # so that a dataclass takes it for an array, and not a setting


@dataclass
class Program:
    arguments: list[Var] = field(default_factory=list)
    state: dict[Var, Tensor] = field(default_factory=dict)  # each is read and written through its `.data`
    old_grads: list[tuple[Tensor, Var | None]] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    writes: dict[Var, Var] = field(default_factory=dict)  # state or argument -> its new value
    new_grads: list[tuple[Tensor, Var | None]] = field(default_factory=list)
    returned: Tree = None  # nested as the function's result, with a Result for each array
    results: list[Result] = field(default_factory=list)
    altered: list[int] = field(default_factory=list)  # the arguments that are lists or dicts, and were changed

    @property
    def outputs(self) -> list[Var]:
        """What is handed to the user, and so must be fresh on each call."""
        found = [var for result in self.results for var in (result.var, result.grad)]
        return [var for var in [*found, *(var for _, var in self.new_grads)] if var]

    @property
    def generators(self) -> set[np.random.BitGenerator]:
        """Those that it draws from."""
        return {step.args[0].bit_generator for step in self.instructions if step.op is sample}

    @property
    def inputs(self) -> list[Var]:
        """What comes in anew on each call."""
        return [*self.arguments, *(var for _, var in self.old_grads if var)]
