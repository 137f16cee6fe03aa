"""A recorded pass as a whole: what each gradient is made of, and rules that span several steps."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

import numpy as np

from autograd.graph import Array
from autograd.viz.formulas import Formula, Term, total
from autograd.viz.trouble import Trouble, first_trouble
from autograd.viz.values import Step, Value

DEEPEST = 50  # steps that one formula may span
MOST_SUMMED = 20_000_000  # elements, to find one gradient's running totals


class Pass:
    def __init__(self, values: list[Value], steps: list[Step]) -> None:
        self.values, self.steps = values, steps
        self.steps_to: dict[Value, list[Step]] = defaultdict(list)
        self.steps_from: dict[Value, list[Step]] = defaultdict(list)
        for step in steps:
            self.steps_to[step.target].append(step)
            self.steps_from[step.source].append(step)

    @cached_property
    def trouble(self) -> Trouble | None:
        return first_trouble(self.values, self.steps)

    def must_be_shown(self, step: Step) -> bool:
        is_last = step.target.kind == "parameter" and step.received == step.target.contributions
        return is_last or bool(self.trouble and self.trouble.is_at(step))

    @np.errstate(all="ignore")
    def totals(self, value: Value, counts: set[int]) -> dict[int, Array]:
        """The gradient of `value` after each of these numbers of contributions, or None if that is not known."""
        found = {value.contributions: value.gradient} if value.contributions in counts else {}
        so_far: Array = 0 if value.contributions * value.array.size <= MOST_SUMMED else None
        for step in self.steps_to[value][: max(counts - found.keys(), default=0)]:
            so_far = None if so_far is None or step.sent is None else np.asarray(so_far + step.outgoing)
            if step.received in counts:
                found[step.received] = so_far
        return found

    def in_terms(self, formulas: list[Formula], is_known: Callable[[Term], bool], longest: int) -> Formula | None:
        """The sum of the formulas, with what they stand for in place of unknown names. None if that is too long."""
        if not all(formula.is_code for formula in formulas):
            return formulas[0] if len(formulas) == 1 and all(map(is_known, formulas[0].terms)) else None
        formula = total(formulas) if len(formulas) > 1 else formulas[0]
        for _ in range(DEEPEST):
            unknown = [term for term in formula.terms if not is_known(term)]
            if len(formula.template) > longest or not unknown:
                return formula if len(formula.template) <= longest else None
            parts = {term: self.parts(term) for term in unknown}
            if not all(each and all(part.is_code for part in each) for each in parts.values()):
                return None
            formula = formula.opened({term: total(each) for term, each in parts.items()})
        return None

    def parts(self, term: Term, most: int = DEEPEST) -> list[Formula]:
        """The formulas that add up to a term, or none if they are over `most`."""
        if not term.is_gradient:
            return [term.value.formula] if term.value.op else []
        return [step.formula for step in self.steps_to[term.value]] if term.value.contributions <= most else []
