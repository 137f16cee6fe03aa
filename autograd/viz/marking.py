"""Marking gradients that were worked out by hand."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from autograd.engine.conjugates import conj
from autograd.engine.sums import Patch, unbroadcast, whole
from autograd.graph import Array, Node
from autograd.tensor import Tensor
from autograd.viz.formulas import Formula, Term, agree
from autograd.viz.names import printable
from autograd.viz.passes import Pass
from autograd.viz.slips import slips
from autograd.viz.text import in_columns
from autograd.viz.values import Value

LONGEST = 240  # characters of a rule


class Mark(NamedTuple):
    key: str
    verdict: str  # "right", "wrong" or "inherited"
    remark: str = ""
    rule: str = ""


class Marks:
    """True if every gradient is right. `first_wrong` is the name of the first that is not, going backward."""

    def __init__(self, whole_pass: Pass, variables: Mapping[str, object]) -> None:
        if not isinstance(variables, Mapping):
            raise TypeError(
                f"check takes a mapping, as in check(locals()) or check({{'dW': dW}}), not {type(variables).__name__}."
            )
        self._pass = whole_pass
        given = {key: x for key, x in variables.items() if isinstance(key, str)}
        self._names, self._keys = _names_in(given, whole_pass.values), dict[str, Value]()
        named = {
            name: value
            for value in whole_pass.values
            for name in [value.name] * (not value.is_invented or value.name not in given)
        }
        named |= self._names
        for key in given.keys() - named.keys():
            if key[:1] == "d" and (
                value := named.get(key[1:]) or named.get(key[1:].removeprefix("(").removesuffix(")"))
            ):
                self._keys[key] = value
        self._unchecked = sorted(key for key, value in self._keys.items() if value.gradient is None)
        self._keys = {key: value for key, value in self._keys.items() if value.gradient is not None}
        if not self._keys:
            wanted = [x.gradient_name for x in whole_pass.values if not x.is_invented and x.contributions]
            listed = ", ".join(wanted[:12] + ["..."] * (len(wanted) > 12)) or "none, since no Tensor has a name"
            raise ValueError(
                "check found no gradient to mark. Call the gradient of W `dW`, and call explain where W is in sight. "
                f"Here the names would be {listed}."
            )
        self.marks = self._marks({key: _as_array(given[key]) for key in self._keys})
        self.first_wrong = next((mark.key for mark in self.marks if mark.verdict != "right"), None)

    def __bool__(self) -> bool:
        return self.first_wrong is None

    def _turn(self, value: Value) -> int:
        """The step that completes its gradient."""
        return self._pass.steps_to[value][-1].number if value.contributions else 0

    @np.errstate(all="ignore")
    def _marks(self, answers: dict[str, Array]) -> list[Mark]:
        """Go backward as the student did, taking each of their gradients as it is for the lines after it."""
        keys_of: dict[Value, list[str]] = {}
        for key in sorted(answers):
            keys_of.setdefault(self._keys[key], []).append(key)
        errors: dict[Value, Array] = {}  # how far off each gradient is, or None if that can't be followed
        causes: dict[Value, str] = {}  # the wrong line that it goes back to
        marks = []
        for value in sorted(self._pass.values, key=self._turn):
            spoiled = [step for step in self._pass.steps_to[value] if step.source in errors]
            if spoiled:
                parts = [_sent(step.source, step.position, errors[step.source]) for step in spoiled]
                errors[value] = None if any(part is None for part in parts) else sum(parts)
                causes[value] = causes[spoiled[0].source]
            for key in keys_of.get(value, ()):
                marks.append(mark := self._mark(key, value, answers[key], errors, causes))
                if mark.verdict == "right":
                    errors.pop(value, None)
                elif mark.verdict == "wrong":
                    fits = answers[key] is not None and answers[key].shape == value.shape
                    errors[value], causes[value] = answers[key] - value.gradient if fits else None, key
        return marks

    def _mark(
        self, key: str, value: Value, answer: Array, errors: dict[Value, Array], causes: dict[Value, str]
    ) -> Mark:
        truth = value.gradient
        if answer is not None and answer.size == truth.size and value.shape[truth.ndim - answer.ndim :] == answer.shape:
            answer = answer.reshape(value.shape)  # it lacks only leading axes of 1, which broadcasting puts back
        if answer is not None and answer.size == truth.size == 1:
            answer = answer.reshape(value.shape)
        if agree(answer, truth, value.noise):
            return Mark(key, "right")
        if value in errors and errors[value] is None:
            return Mark(key, "inherited", f"it comes after {causes[value]}, so mend that first")
        expected = np.asarray(truth + errors.get(value, 0), truth.dtype)
        if value in errors and agree(answer, expected, value.noise):
            return Mark(key, "inherited", f"the line is right, and only inherits the error in {causes[value]}")
        steps, rule = self._pass.steps_to[value], self._rule(value)
        found = slips(
            answer, expected, [] if value in errors else steps, None if value in errors else rule, self._name_of
        )
        remark = "; ".join(found) + (f" (besides what it inherits from {causes[value]})" if value in errors else "")
        texts = [rule.written(self._name_of)] if rule else [step.formula.written(self._name_of) for step in steps[:6]]
        return Mark(key, "wrong", remark, printable(f"{key} = {' + '.join(texts) or 1}"))

    def _rule(self, value: Value) -> Formula | None:
        """In the student's names alone, if that is short enough. It may then use names that they have yet to define."""
        formulas, theirs = [step.formula for step in self._pass.steps_to[value]], {*self._keys.values()}

        def is_theirs(term: Term) -> bool:
            return term.value in theirs if term.is_gradient else is_named(term)

        def is_named(term: Term) -> bool:
            is_start = not term.value.contributions if term.is_gradient else not term.value.op
            return is_start or not term.value.is_invented or term.value in self._names.values()

        for is_known in (is_theirs, is_named) if formulas else ():
            if found := self._pass.in_terms(formulas, is_known, LONGEST):
                return found
        return None

    def _name_of(self, term: Term) -> str:
        names = self._keys if term.is_gradient else self._names
        is_one = term.is_gradient and term.value is self._pass.values[0] and not term.array.shape and term.array == 1
        return next((name for name, value in names.items() if value is term.value), "1" if is_one else term.name)

    def __repr__(self) -> str:
        rows: list[list[str] | str] = [["gradient", "mark", "why"]]
        for mark in self.marks:
            verdict = "FIRST WRONG" if mark.key == self.first_wrong else mark.verdict
            first, *rest = textwrap.wrap(printable(mark.remark), 80) or [""]
            rows += [[printable(mark.key), verdict, first], *(["", "", line] for line in rest)]
            rows += [["", "", f"The rule is: {mark.rule}"]] * bool(mark.rule)
        right = sum(mark.verdict == "right" for mark in self.marks)
        ending = (
            f"All {right} are right."
            if self
            else f"{right} of {len(self.marks)} are right. Start with {self.first_wrong}."
        )
        unchecked = [f"The engine has no gradient to compare with {', '.join(self._unchecked)}."] * bool(
            self._unchecked
        )
        return "\n".join([*in_columns(rows), "It is right." if self and right == 1 else ending, *unchecked])


def _as_array(x: object) -> Array:
    try:
        array = np.asarray(x.detach() if isinstance(x, Tensor) else x)
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "fciu" else None


def _names_in(variables: dict[str, object], values: list[Value]) -> dict[str, Value]:
    """The student's names for the values. An array is known by its numbers, if no value has its name."""
    by_time, taken = {value.time: value for value in values}, {x.name for x in values if not x.is_invented}
    found = {}
    for name, x in variables.items():
        if isinstance(x, Tensor) and x.node and x.node.time in by_time and name[:1] != "_":
            found[name] = by_time[x.node.time]
        elif (
            name not in taken
            and name[:1] not in "d_"
            and isinstance(x, np.ndarray | Tensor)
            and (array := _as_array(x)) is not None
        ):
            alike = [
                value for value in values if value.shape == array.shape and value.is_kept and agree(array, value.data)
            ]
            if alike and all(
                x.gradient is alike[0].gradient or (x.gradient is not None and agree(alike[0].gradient, x.gradient))
                for x in alike
            ):
                found[name] = alike[0]
    return found


def _sent(source: Value, position: int, g: Array) -> Array:
    """What the op's rule makes of another gradient than the true one."""
    op, target = source.op, source.inputs[position]
    if g is None or not op or isinstance(source.array, tuple) or not source.is_kept:
        return None
    g = source.with_siblings(
        conj(np.asarray(g, source.array.dtype)), {i: 0 * x.array for i, x in source.siblings.items()}
    )
    out = source.with_siblings(source.array, {i: x.array for i, x in source.siblings.items()})
    part = dict(op.pull(g, out, source.args, source.kwargs, [position]))[position]
    return conj(whole(part) if isinstance(part, Patch) else unbroadcast(part, target.array, Node(op, [], {}, out, {})))
