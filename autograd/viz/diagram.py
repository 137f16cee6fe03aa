"""The cards, and the rules that lead from one to another. No rule mentions a name that a card hides."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autograd.graph import Array
from autograd.viz.colours import Scale
from autograd.viz.folding import Card, Folding
from autograd.viz.formulas import Formula, Term
from autograd.viz.names import Box, printable
from autograd.viz.numerals import size_of
from autograd.viz.passes import Pass
from autograd.viz.values import Step, Value, statement

MOST_PARALLEL = 3  # more arrows than this between two cards are drawn as one
SHORT = 110  # characters of a template


@dataclass(eq=False)
class Delivery:
    """What one card sends to one value: a step, or all that reach the value from inside a folded card."""

    source: Card
    target: Value
    steps: list[Step]

    @property
    def number(self) -> int:
        return self.steps[-1].number

    @property
    def is_one_of_several(self) -> bool:
        return len(self.steps) < self.target.contributions

    @cached_property
    @np.errstate(all="ignore")
    def outgoing(self) -> Array:
        if not self.is_one_of_several:
            return self.target.gradient
        return None if any(x.sent is None for x in self.steps) else np.asarray(sum(x.outgoing for x in self.steps))

    @property
    def notes(self) -> list[str]:
        if not self.source.is_folded:
            return self.steps[0].notes
        return self.steps[-1].notes[-1:] if self.is_one_of_several else []


class Diagram(Folding):
    def __init__(self, whole: Pass, max_nodes: int, opened: Collection[Box] = (), inside: Card | None = None) -> None:
        super().__init__(inside.values if inside else whole.values, max_nodes, opened, inside)
        self.whole, self.opened = whole, opened
        self.visible = {x for card in self.cards for x in card.shown}
        groups: dict[object, Delivery] = {}
        steps = [step for value in inside.values for step in whole.steps_from[value]] if inside else whole.steps
        for step in sorted((step for step in steps if step.target in self.visible), key=lambda step: step.number):
            card = self.unit_of[step.source]
            key = (card, step.target) if card.is_folded else step
            groups.setdefault(key, Delivery(card, step.target, [])).steps.append(step)
        self.deliveries = sorted(groups.values(), key=lambda delivery: delivery.number)
        self.sent_by: dict[Card, list[Delivery]] = defaultdict(list)
        for delivery in self.deliveries:
            self.sent_by[delivery.source].append(delivery)
        self.leave_out_the_middle(whole.trouble and whole.trouble.value)
        self._formulas: dict[Delivery, Formula] = {}

    def scale(self) -> Scale:
        """Colours for the gradients in sight. One that is only rounding error has no say."""
        shown = [x for card in self.cards if not card.is_middle for x in card.shown if x.gradient is not None]
        return Scale(size for x in shown if (size := size_of(x.gradient)) > x.noise)

    def inside(self, card: Card) -> Diagram:
        return Diagram(self.whole, self.max_nodes, self.opened, card)

    def arrows(self) -> list[tuple[Card, Card, list[Delivery]]]:
        """Each arrow with what it carries: nothing, where no gradient flows."""
        between: dict[tuple[Card, Card], list[Delivery]] = {pair: [] for pair in self.pairs}
        for delivery in (x for x in self.deliveries if not self.is_listed(x.steps[0].source, x.target)):
            between.get((self.card_of[delivery.steps[0].source], self.card_of[delivery.target]), []).append(delivery)
        return [
            (*pair, group)
            for pair, all_sent in between.items()
            for group in ([[x] for x in all_sent] if 0 < len(all_sent) <= MOST_PARALLEL else [all_sent])
        ]

    def lines(self, card: Card) -> list[Delivery]:
        """What a folded card sends to parameters."""
        found = [x for x in self.sent_by[card] if self.is_listed(x.steps[0].source, x.target)]
        return sorted(found, key=lambda x: x.target.number)

    def fan(self, card: Card) -> list[Delivery]:
        """What a folded card sends along arrows, if they are so many that their rules are better written on it."""
        found = [x for x in self.sent_by[card] if not self.is_listed(x.steps[0].source, x.target)]
        return found if self.is_brief and card.is_folded and MOST_PARALLEL <= len(found) <= 8 else []

    def _is_visible(self, term: Term) -> bool:
        return term.value in self.visible

    def inputs(self, card: Card) -> list[Value]:
        given = (x for op in reversed(card.ops) for x in op.inputs.values() if self.unit_of.get(x) is not card)
        return [x for x in dict.fromkeys(given) if x.kind != "parameter" or not self.unit_of[x].module]

    def making(self, value: Value) -> Formula | None:
        """How the forward pass made a value from others that are in sight, if that is short."""
        if not value.op or (self.unit_of[value].module and len(self.unit_of[value].ops) > 3):
            return None
        return self.whole.in_terms([value.formula], self._is_visible, 3 * SHORT)

    def definition(self, value: Value) -> str:
        card = self.unit_of[value]
        is_wordy = card.module and card.module.in_words and value.kwargs
        if value not in self.own or (not is_wordy and all(x in self.visible for x in value.inputs.values())):
            return value.definition
        if not card.module and (formula := self.making(value)):
            return printable(f"{value.name} = {formula.text}")
        names = [x.name for x in self.inputs(card)]
        given = ", ".join(names[:4] + ["…"] * (len(names) > 4))
        return f"{value.name} = {card.module.kind if card.module else 'f'}({given})"

    def formula(self, delivery: Delivery) -> Formula:
        if delivery not in self._formulas:
            self._formulas[delivery] = self._formula(delivery)
        return self._formulas[delivery]

    def _formula(self, delivery: Delivery) -> Formula:
        card, target, steps = delivery.source, delivery.target, delivery.steps
        if not card.is_folded:  # its gradient may go by the name of another, which is hidden
            formula, own = steps[0].formula, Term(card.values[0], True)
            is_in_sight = all(map(self._is_visible, formula.terms))
            return formula if is_in_sight else formula._replace(known={**formula.known, own.mark: own})
        terms = {"g": Term(card.results[0], True), "x": Term((self.inputs(card) or [target])[0])}
        terms |= {
            x.target.name.rpartition(".")[2]: Term(x.target) for x in self.sent_by[card] if x.target.kind == "parameter"
        }
        known = {term.mark: term for term in terms.values()}
        role = "x" if target is terms["x"].value else target.name.rpartition(".")[2]
        words = card.module.in_words.get(role) if card.module and card.module.in_words else None
        if len(steps) <= MOST_PARALLEL and not (words and len(card.ops) > 1):
            found = self.whole.in_terms([step.formula for step in steps], self._is_visible, SHORT)
            if found and (not words or (found.is_code and len(found.template) <= len(words) + 8)):
                return found
        with contextlib.suppress(KeyError):  # a parameter has been given another name
            if words:
                formula = Formula(words.format_map({key: term.mark for key, term in terms.items()}), known, True)
                return formula._replace(is_code=formula.gives(delivery.outgoing, target.noise))
        through = Formula.escaped(card.module.kind if card.module else "this card")
        return Formula(f"{terms['g'].mark} sent back through {through}", known)

    def rule(self, delivery: Delivery) -> str:
        return statement(delivery.target, self.formula(delivery).text, delivery.is_one_of_several)
