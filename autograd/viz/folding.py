"""Which values share a card. A layer is one card. In a large graph so is a module, then a formula, then the middle."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from autograd.viz.names import Box
from autograd.viz.values import Value

ARITHMETIC = np.add, np.subtract, np.multiply, np.divide, np.negative, np.matmul, np.dot
LARGEST_FORMULA = 40  # ops on one card
MOST_STEPS = 300  # in the table and on the page


@dataclass(eq=False)
class Card:
    """What is drawn as one node."""

    values: list[Value] = field(default_factory=list)  # newest first
    boxes: tuple[Box, ...] = ()  # those round it
    module: Box | None = None
    is_middle: bool = False
    results: list[Value] = field(default_factory=list)  # the values that it shows, besides its parameters

    @property
    def is_folded(self) -> bool:
        return bool(self.module or self.is_middle or len(self.values) > 1)

    @property
    def parameters(self) -> list[Value]:
        return [value for value in reversed(self.values) if value.kind == "parameter"] if self.is_folded else []

    @property
    def shown(self) -> list[Value]:
        return self.results + self.parameters

    @property
    def ops(self) -> list[Value]:
        return [value for value in self.values if value.op]


class Folding:
    """The cards for a whole pass, or for the inside of one card."""

    def __init__(self, values: list[Value], max_nodes: int, opened: Collection[Box], inside: Card | None) -> None:
        self.max_nodes, self.outputs = max_nodes, inside.results if inside else values[:1]
        self.own = set(values)
        self.values = [*dict.fromkeys([*values, *(x for value in values for x in value.inputs.values())])]
        self.links = dict.fromkeys((value, x) for value in values for x in value.inputs.values())
        depth = len(inside.boxes) + bool(inside.module) if inside else 0
        self.boxes = {value: value.boxes[depth:] if value in self.own else () for value in self.values}

        ops = Counter(box for value in values if value.op for box in self.boxes[value])
        closed = {box for box, count in ops.items() if box.in_words is not None or count == 1}.difference(opened)
        self._close(closed)
        self.is_brief = sum(len(card.shown) for card in self.cards) > max_nodes
        # Folding the one model that holds everything would leave nothing to see.
        shallowest = 0 if len({boxes[0] for boxes in self.boxes.values() if boxes}) > 1 else 1
        for level in reversed(range(shallowest, max(map(len, self.boxes.values())))):
            if not self._fits():
                closed |= {boxes[level] for boxes in self.boxes.values() if len(boxes) > level}.difference(opened)
                self._close(closed)
        if not self._fits():
            self._fold_formulas()
        self.unit_of = self.card_of  # the cards as they are with nothing left out

    def _close(self, closed: set[Box]) -> None:
        cards: dict[Box | Value, Card] = {}
        for value, boxes in self.boxes.items():
            level = next((i for i, box in enumerate(boxes) if box in closed), len(boxes))
            module = boxes[level] if level < len(boxes) else None
            cards.setdefault(module or value, Card([], boxes[:level], module)).values.append(value)
        self._use(list(cards.values()))

    def _fold_formulas(self) -> None:
        """Arithmetic that has no name and one use joins the card that uses it. So a neuron of scalars is one card."""
        users = defaultdict(list)
        for value, x in self.links:
            users[x].append(value)
        card_of, cards = dict(self.card_of), []
        for card in self.cards:
            value = card.values[0]
            host = card_of[users[value][0]] if len(users[value]) == 1 and not card.module else None
            is_part = value.kind == "parameter" or (value.is_invented and value.op and value.op.like in ARITHMETIC)
            has_room = host and len(host.ops) < LARGEST_FORMULA and len(host.values) < 2 * LARGEST_FORMULA
            if host and not host.module and is_part and has_room and value in self.own and host.boxes == card.boxes:
                host.values.append(value)
                card_of[value] = host
            else:
                cards.append(card)
        self._use(cards)

    def leave_out_the_middle(self, spared: Value | None) -> None:
        """Until the rest fits. The card that holds `spared` stays, with a middle on each side of it."""
        cards = self.cards
        place = cards.index(self.card_of[spared]) if spared in self.card_of else -1
        # Where most must go anyway, a short head and tail say as much as long ones.
        most = self.max_nodes
        kept = min(most, len(cards) - 1) - 1 if len(cards) <= 5 * most else max(most // 3, 2)
        while not self._fits() and kept >= 2:
            head, tail = (kept + 1) // 2, len(cards) - kept // 2
            middle = _middle(cards[head:tail])
            if head <= place < tail:
                middle = [*_middle(cards[head:place]), cards[place], *_middle(cards[place + 1 : tail])]
            self._use([*cards[:head], *middle, *cards[tail:]], keep_results=True)
            kept = kept * 2 // 3

    def _use(self, cards: list[Card], keep_results: bool = False) -> None:
        self.cards = cards
        self.card_of = {value: card for card in cards for value in card.values}
        crossing = [(value, x) for value, x in self.links if self.card_of[value] is not self.card_of[x]]
        self.pairs = dict.fromkeys((self.card_of[a], self.card_of[x]) for a, x in crossing if not self.is_listed(a, x))
        seen = {*self.outputs, *(x for _, x in crossing)}
        for card in (card for card in cards if card.is_middle or not keep_results):
            shown = [x for x in card.values if x in seen and (x.kind != "parameter" or card.is_middle)]
            card.results = shown or card.values[:1]

    def is_listed(self, user: Value, x: Value) -> bool:
        """Whether the way from `user` to a parameter is a line on its card, and needs no arrow."""
        source, home = self.card_of[user], self.card_of[x]
        return x.kind == "parameter" and (
            bool(source.module and home.module) or (source is home and not home.is_middle)
        )

    def _fits(self) -> bool:
        return len(self.cards) <= self.max_nodes and len(self.pairs) <= 2 * self.max_nodes

    @property
    def notice(self) -> str:
        """What was folded to make it fit, if anything."""
        parts = []
        if self.is_brief and any(card.is_folded and not card.is_middle for card in self.cards):
            what = "module" if any(card.module for card in self.cards) else "formula"
            has_arrays = any(value.shape for card in self.cards for value in card.shown)
            parts.append(f"each {what} is one card" + ", with the largest entry of each gradient" * has_arrays)
        if count := sum(len(card.values) for card in self.cards if card.is_middle):
            parts.append(f"{count:,} in the middle are left out")
        return f"Folded from {len(self.values):,} nodes: {', and '.join(parts)}." if parts else ""


def _middle(cards: list[Card]) -> list[Card]:
    return [Card([value for card in cards for value in card.values], is_middle=True)] if len(cards) > 1 else cards


T = TypeVar("T")


def excerpt(steps: Sequence[T], must_stay: Callable[[T], bool]) -> list[T | list[T]]:
    """The steps or, if they are too many, the first, the last and those that must stay. A list is a run left out."""
    found: list = []
    for i, step in enumerate(steps):
        if len(steps) <= MOST_STEPS or min(i, len(steps) - 1 - i) < MOST_STEPS // 2 or must_stay(step):
            found.append(step)
        elif type(found[-1]) is list:
            found[-1].append(step)
        else:
            found.append([step])
    return found


def left_out(first: int, last: int) -> str:
    which = f"steps {first:,} to {last:,} are" if first < last else f"step {first:,} is"
    return f"Folded: {which} left out."
