"""Marking gradients that were worked out by hand."""

from __future__ import annotations

import contextlib
import dataclasses
import textwrap
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from autograd.backward import sweep
from autograd.engine.conjugates import conj
from autograd.engine.sums import whole
from autograd.graph import Array, Node
from autograd.tensor import leaf
from autograd.viz.formulas import Formula, Term, agree
from autograd.viz.matching import Matching, as_numbers
from autograd.viz.names import printable
from autograd.viz.passes import Pass
from autograd.viz.slips import slips
from autograd.viz.text import in_columns
from autograd.viz.values import Step, Value

LONGEST = 240  # characters of a rule
MOST_DEFINED = 6  # names that a rule needs, and the student lacks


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
        self._pass, self._matching = whole_pass, Matching(whole_pass.values, variables)
        self._names, self._keys = self._matching.names, self._matching.keys
        if not self._keys:
            wanted = [x.gradient_name for x in whole_pass.values if not x.is_invented and x.contributions]
            listed = ", ".join(wanted[:12] + ["..."] * (len(wanted) > 12)) or "none, since no Tensor has a name"
            raise ValueError(
                "check found no gradient to mark. Call the gradient of W `dW`, and call explain where W is in sight. "
                f"Here the names would be {listed}."
            )
        self.marks = self._marks({key: as_numbers(self._matching.given[key]) for key in self._keys})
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
        causes: dict[Value, str] = {}  # the wrong line that it goes back to, or "" for a choice at a kink
        marks = []
        for value in sorted(self._pass.values, key=self._turn):
            spoiled = [step for step in self._pass.steps_to[value] if step.source in errors]
            parts = {step: _sent(step, errors[step.source]) for step in spoiled}
            if spoiled:
                errors[value] = None if any(part is None for part in parts.values()) else sum(parts.values())
                causes[value] = next(filter(None, (causes[step.source] for step in spoiled)), "")
            for key in keys_of.get(value, ()):
                answer = _fitted(answers[key], value)
                marks.append(mark := self._mark(key, value, answer, parts, errors, causes.get(value, "")))
                if mark.verdict == "right" and agree(answer, value.gradient, value.noise):
                    errors.pop(value, None)
                elif mark.verdict != "inherited":
                    fits = answer is not None and answer.shape == value.shape
                    errors[value] = answer - value.gradient if fits else None
                    causes[value] = key if mark.verdict == "wrong" else ""
        return marks

    def _mark(
        self, key: str, value: Value, answer: Array, parts: dict[Step, Array], errors: dict[Value, Array], cause: str
    ) -> Mark:
        """`parts` has the error that each step brings with it."""
        truth, steps = value.gradient, self._pass.steps_to[value]
        if agree(answer, truth, value.noise):
            return Mark(key, "right")
        if cause and errors.get(value, 0) is None:
            return Mark(key, "inherited", f"it comes after {cause}, so mend that first")
        expected = truth if errors.get(value) is None else np.asarray(truth + errors[value], truth.dtype)
        if agree(answer, expected, value.noise) or _differs_only_at_kinks(answer, expected, steps):
            if cause:
                return Mark(key, "inherited", f"the line is right, and only inherits the error in {cause}")
            return Mark(key, "right", "with another slope than the engine's at a kink")
        rule = self._rule(value) or (steps[0].formula if len(steps) == 1 else None)
        sent = {x: x.outgoing + parts.get(x, 0) for x in steps if x.sent is not None and parts.get(x, 0) is not None}
        found = slips(answer, expected, sent if len(sent) == len(steps) else {}, _spoiled(rule, errors), self._name_of)
        remark = "; ".join(found) + (f" (besides what it inherits from {cause})" if cause else "")
        if twin := next((x for x in self._pass.values if x.shape == value.shape and agree(answer, x.gradient)), None):
            remark += f". These numbers are the gradient of {self._name_of(Term(twin))}" * ("should be" in remark)
        return Mark(key, "wrong", remark, self._written(key, [rule] if rule else [x.formula for x in steps[:6]]))

    def _written(self, key: str, formulas: list[Formula]) -> str:
        """The rule, and then a line for each name in it that the engine made up."""
        lines = [f"{key} = {' + '.join(x.written(self._name_of) for x in formulas) or 1}"]
        terms = [term for formula in formulas for term in formula.terms]
        for term in terms:  # the list grows as the definitions bring in more names
            is_theirs = term.value in (self._keys if term.is_gradient else self._names).values()
            if term.value.is_invented and not is_theirs and (parts := self._pass.parts(term, MOST_DEFINED)):
                lines.append(f"where {term.name} = {' + '.join(x.written(self._name_of) for x in parts)}")
                terms += [x for x in dict.fromkeys(x for part in parts for x in part.terms) if x not in terms]
            if len(lines) > MOST_DEFINED:
                break
        return "\n".join(printable(line).replace(" = 1 * ", " = ") for line in lines)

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
        return next(
            (name for name, value in names.items() if value.number == term.value.number), "1" if is_one else term.name
        )

    def __repr__(self) -> str:
        rows: list[list[str] | str] = [["gradient", "mark", "why"]]
        for mark in self.marks:
            verdict = "FIRST WRONG" if mark.key == self.first_wrong else mark.verdict
            first, *rest = textwrap.wrap(printable(mark.remark), 80) or [""]
            rows += [[printable(mark.key), verdict, first], *(["", "", line] for line in rest)]
            rows += [["", "", line] for line in (f"The rule is: {mark.rule}" * bool(mark.rule)).splitlines()]
        return "\n".join([*in_columns(rows), *map(printable, self._verdict())])

    def _verdict(self) -> Iterator[str]:
        right, unchecked = sum(mark.verdict == "right" for mark in self.marks), self._matching.unchecked
        if unchecked:
            yield f"NOT CHECKED: {', '.join(unchecked)}. The engine has no such value, or none that needs a gradient."
        if not self and (forward := min(self._matching.differing, key=lambda x: x.number, default=None)):
            yield f"Your {forward.name} differs from the engine's {forward.definition}. Mend the forward pass first."
        elif not self:
            yield f"{right} of {len(self.marks)} are right. Start with {self.first_wrong}."
        else:
            yield "The others are right." if unchecked else "It is right." if right == 1 else f"All {right} are right."


def _fitted(answer: Array, value: Value) -> Array:
    """With the axes that broadcasting would put back. Only a computed value's gradient may rely on more than 1s."""
    if answer is not None and answer.size == value.array.size == 1:
        return answer.reshape(value.shape)
    with contextlib.suppress(ValueError):
        if answer is not None and (answer.size == value.array.size or value.op):
            wide = np.broadcast_to(answer, value.shape)
            return wide if answer.size == wide.size or agree(wide, value.gradient) else answer
    return answer


def _spoiled(rule: Formula | None, errors: dict[Value, Array]) -> Formula | None:
    """The rule, reading the student's earlier gradients in place of the true ones."""

    def theirs(term: Term) -> Term:
        if not term.is_gradient or errors.get(term.value) is None:
            return term
        return Term(dataclasses.replace(term.value, whole_gradient=conj(term.array + errors[term.value])), True)

    return rule and rule._replace(known={mark: theirs(term) for mark, term in rule.known.items()})


def _differs_only_at_kinks(answer: Array, truth: np.ndarray, steps: list[Step]) -> bool:
    """As `z > 0` does from the rule of `maximum(z, 0)`, where `z` is exactly 0. Either slope is right there."""
    leeway = np.zeros(truth.shape)
    for source, op in ((step.source, step.source.op) for step in steps):
        if op and op.ties and op.elementwise and source.is_kept and source.shape == truth.shape:
            leeway += op.ties(source.array, *source.args, **source.kwargs) * abs(source.gradient) * (1 + 1e-6)
    fits = answer is not None and answer.shape == truth.shape and leeway.any()
    return bool(fits and agree(np.where(abs(answer - truth) <= leeway, truth, answer), truth))


def _sent(step: Step, g: Array) -> Array:
    """What the step makes of another gradient than the true one. It is a sweep of one edge."""
    source, target = step.source, leaf()
    is_bundle = isinstance(source.array, tuple) or isinstance(step.target.array, tuple)  # of an op's several outputs
    if g is None or not source.op or is_bundle or not source.is_kept:
        return None
    g = source.with_siblings(conj(np.asarray(g, source.array.dtype)), lambda x: 0 * x.array)
    out = source.with_siblings(source.array, lambda x: x.array)
    node = Node(source.op, source.args, source.kwargs, out, {step.position: target})
    return conj(whole(dict(sweep({node: g}))[target]))
