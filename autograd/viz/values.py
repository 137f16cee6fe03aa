"""What a backward pass is made of: values, and the steps that the engine took between them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from autograd.engine.cache import blank_like
from autograd.engine.conjugates import conj
from autograd.engine.snapshots import read_only
from autograd.engine.sums import Patch, whole
from autograd.graph import Array, Options
from autograd.tensor import Primitive
from autograd.viz.formulas import Formula, Term
from autograd.viz.names import Box, printable
from autograd.viz.numerals import axes_in_words, stretched_axes
from autograd.viz.transcribing import Named, call, for_users_gradients, trace

LONGEST_OPENED = 100  # characters. Beyond that, a fused op reads better by its name


@dataclass(eq=False, repr=False)
class Value:
    """An array of the forward pass. It points only at older ones, and never at the graph."""

    kind: str  # "parameter", "data" or "intermediate"
    array: Array
    name: str = ""
    number: int = 0  # its place in the pass
    time: int = -1  # of its node
    is_invented: bool = False  # whether its name is
    shadowed: frozenset[str] = frozenset()  # the names of NumPy's that some value of the pass has taken
    whole_gradient: Array = None  # a tuple, if several outputs of one op are used
    is_kept: bool = True
    gradient_name: str = ""
    alias: Value | None = None  # whose gradient was handed to it unchanged, if the rules go on using that name
    contributions: int = 0  # how many steps send it a gradient
    noise: float = 0  # how large a gradient rounding alone could have left
    op: Primitive | None = None
    args: list[Array] = field(default_factory=list)
    kwargs: Options = field(default_factory=dict)
    inputs: dict[int, Value] = field(default_factory=dict)  # by position; other arguments are plain numbers
    output: int | None = None  # which of its op's outputs it is, if there are several
    siblings: dict[int, Value] = field(default_factory=dict)  # the others, which only its rule reads
    boxes: tuple[Box, ...] = ()
    line: str = ""
    _traced: dict[tuple[int, bool], list[Formula]] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name} {self.shape}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def data(self) -> Array:
        """The numbers that the forward pass saw, or None if the graph did not keep them."""
        return _shown(self.array) if self.is_kept else None

    @property
    def gradient(self) -> Array:
        return None if self.whole_gradient is None else _shown(conj(self.whole_gradient))

    @property
    def is_helper(self) -> bool:
        """Whether it was worked out only for a rule to read. That rule covers the way through it too."""
        return self.kind != "data" and not self.contributions and self.whole_gradient is None

    @cached_property
    def _operands(self) -> list[object]:
        return [Named(Term(self.inputs[i]), x) if i in self.inputs else x for i, x in enumerate(self.args)]

    @cached_property
    def formula(self) -> Formula:
        """How the forward pass made it. A fused op is opened up, if NumPy has no name for it."""
        assert self.op
        named = call(self.op, self._operands, self.kwargs)
        inside = trace(self.op.forward, self._operands, self.kwargs) if self.op.inline and not named.is_code else []
        if len(inside) == 1 and inside[0].is_code and len(inside[0].template) <= LONGEST_OPENED:
            return inside[0]
        return named if self.output is None else named.within(f"{{}}[{self.output}]")

    @cached_property
    def definition(self) -> str:
        """Such as `z1 = X @ W1`."""
        if self.op is None:
            return self.name
        text = call(self.op, self._operands, self.kwargs).text + f"[{self.output}]" * (self.output is not None)
        if self.op.inline and len(self.args) > 1 and all(self.op.rules) and len(self.formula.text) <= len(text) + 8:
            text = self.formula.text  # the name alone would hide the arithmetic
        return printable(f"{self.name} = {text}")

    def with_siblings(self, own: Array, of_sibling: Callable[[Value], Array]) -> Array:
        """As its op has an output or a gradient: alone, or in a tuple."""
        if self.output is None:
            return own
        return tuple(own if i == self.output else of_sibling(self.siblings[i]) for i in range(len(self.siblings) + 1))

    def rules(self, position: int) -> Iterator[Formula]:
        """What the op's rule computes for one argument: as it is written, and then with fused ops opened up."""
        assert self.op
        index = 0 if self.op.joint else position
        for inline in () if isinstance(self.array, tuple) else (False, True):
            if (index, inline) not in self._traced:
                self._traced[index, inline] = self._trace(index, inline)
            found = self._traced[index, inline][position - index :][:1]
            yield from (x for x in found if not inline or len(x.template) <= LONGEST_OPENED)

    def _trace(self, index: int, inline: bool) -> list[Formula]:
        assert self.op
        rule = self.op.rules[index]
        g = blank_like(self.array) if self.whole_gradient is None else self.whole_gradient
        g = self.with_siblings(Named(Term(self, True), conj(g)), lambda x: blank_like(x.array))
        out = self.with_siblings(Named(Term(self), self.array), lambda x: Named(Term(x), x.array))
        is_complex = any(np.iscomplexobj(x) for x in (self.array, *self.args) if not isinstance(x, slice))
        rule = for_users_gradients(rule, self.op) if is_complex else rule
        # The terms are left out of what is kept, since a value that pointed at itself would outlive the pass.
        return [x._replace(known={}) for x in trace(rule, [g, out, *self._operands], self.kwargs, inline)]

    def terms(self) -> dict[str, Term]:
        """All that its rules may mention, by mark."""
        found = [Term(self), *map(Term, [*self.inputs.values(), *self.siblings.values()])]
        return {term.mark: term for term in found} | {Term(self, True).mark: Term(self.alias or self, True)}


@dataclass(eq=False, repr=False)
class Step:
    """One edge of the sweep: a rule turns the gradient of `source` into a contribution to that of `target`."""

    number: int
    source: Value
    target: Value
    position: int  # of `target` among the op's arguments
    received: int  # how many contributions `target` has after this one
    rule_shape: tuple[int, ...]  # before broadcasting is undone
    masked: bool  # the rule gave NaN or inf for elements that nothing uses
    unchanged: bool  # the gradient was passed on as it came
    sent: Array

    def __repr__(self) -> str:
        return f"<step {self.number}: {self.rule}>"

    @property
    def incoming(self) -> Array:
        return self.source.gradient

    @property
    def outgoing(self) -> Array:
        return None if self.sent is None else _shown(conj(dense(self.sent)))

    @property
    def summed_axes(self) -> tuple[int, ...]:
        return stretched_axes(self.rule_shape, self.target.shape)

    @cached_property
    def formula(self) -> Formula:
        """Code that has been run, and gave what the engine sent. Or else words."""
        source, known, in_words = self.source, self.source.terms(), None
        g, out = Term(source, True).mark, Term(source).mark
        unused = [f"{g} == 0", f"{out} == 0", f"({g} == 0) | ({out} == 0)"] * self.masked
        for rule in source.rules(self.position):
            rule = rule._replace(known=known)
            in_words = in_words or (None if rule.is_code else self._fitted(rule))
            for formula in map(self._fitted, [rule, *(rule.within(f"where({test}, 0, {{}})") for test in unused)]):
                if formula.is_code and formula.gives(self.outgoing, self.target.noise):
                    return formula
        assert source.op
        name = Formula.escaped(source.op.name)
        return in_words or Formula(f"{name}'s rule for {Term(self.target).mark}, applied to {g}", known)

    def _fitted(self, rule: Formula) -> Formula:
        """With what the sweep does to make a rule's result fit the target."""
        axes, shape = self.summed_axes, self.target.shape
        if self.source.array.dtype.kind == "c" and self.target.array.dtype.kind != "c":
            rule = rule.within("real({})")
        if not axes or not shape:
            return rule.within("sum({})") if axes else rule
        summed, added = f"sum({{}}, axis={axes[0] if len(axes) == 1 else axes}", len(self.rule_shape) - len(shape)
        if len(axes) == added:
            return rule.within(f"{summed})")
        return rule.within(f"{summed}).reshape{shape}" if added else f"{summed}, keepdims=True)")

    @property
    def rule(self) -> str:
        """The step in the user's names, such as `dW2 = a1.T @ dz2`."""
        return statement(self.target, self.formula.text, self.target.contributions > 1)

    @property
    def notes(self) -> list[str]:
        """What the engine did beyond applying the rule."""
        notes = ["unused elements send back 0"] if self.masked else []
        if axes := self.summed_axes:
            notes.append(f"summed over {axes_in_words(axes)}: {self.rule_shape} → {self.target.shape}")
        if self.target.contributions > 1:
            notes.append(f"{self.received} of {self.target.contributions} contributions received")
        return notes


def statement(target: Value, formula: str, is_one_of_several: bool) -> str:
    return printable(f"{target.gradient_name} {'+=' if is_one_of_several else '='} {formula}")


def dense(gradient: Array) -> Array:
    """A gradient as one array. It works on a copy of a patch, since merging may use a patch up."""
    return whole(copy.copy(gradient)) if isinstance(gradient, Patch) else gradient


def _shown(array: Array) -> Array:
    """Values and gradients may share memory with each other and with the graph."""
    return read_only(np.asarray(array))
