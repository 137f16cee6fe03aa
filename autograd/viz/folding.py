"""Making a large graph small enough to read: first each module becomes one card, then the middle does."""

from dataclasses import dataclass, field

from autograd.viz.names import Box
from autograd.viz.record import Step, Value

MOST_PARALLEL = 3  # more arrows than this between two cards are drawn as one
MOST_STEPS = 300  # in the table and on the page


@dataclass(eq=False)
class Card:
    """What is drawn as one node: a value, a folded module or the elided middle."""

    values: list[Value] = field(default_factory=list)
    boxes: tuple[Box, ...] = ()
    module: Box | None = None
    is_middle: bool = False


class Diagram:
    """The cards to draw and the arrows between them."""

    def __init__(self, values: list[Value], steps: list[Step], max_nodes: int) -> None:
        self.values, self.steps, self.max_nodes = values, steps, max_nodes
        self.links = dict.fromkeys((value, x) for value in values for x in value.inputs.values())
        self._use([Card([value], value.boxes) for value in values])
        # Folding the one model that holds everything would leave nothing to see.
        shallowest = 0 if len({value.boxes[0] for value in values if value.boxes}) > 1 else 1
        for depth in reversed(range(shallowest, max(len(value.boxes) for value in values))):
            if not self._fits():
                self._fold_modules(depth)
        cards = self.cards
        # Where most must go anyway, a short head and tail say as much as long ones.
        kept = min(max_nodes, len(cards) - 1) - 1 if len(cards) <= 5 * max_nodes else max(max_nodes // 3, 2)
        while not self._fits() and kept >= 2:
            head, tail = (kept + 1) // 2, len(cards) - kept // 2
            middle = Card([value for card in cards[head:tail] for value in card.values], is_middle=True)
            self._use([*cards[:head], middle, *cards[tail:]])
            kept = kept * 2 // 3

    def _use(self, cards: list[Card]) -> None:
        self.cards = cards
        self.card_of = {value: card for card in cards for value in card.values}
        pairs = ((self.card_of[value], self.card_of[x]) for value, x in self.links)
        self.pairs = dict.fromkeys(pair for pair in pairs if pair[0] is not pair[1])

    def _fits(self) -> bool:
        return len(self.cards) <= self.max_nodes and len(self.pairs) <= 2 * self.max_nodes

    def _fold_modules(self, depth: int) -> None:
        cards: dict[Box | Value, Card] = {}
        for value in self.values:
            module = value.boxes[depth] if len(value.boxes) > depth else None
            cards.setdefault(module or value, Card([], value.boxes[:depth], module)).values.append(value)
        self._use(list(cards.values()))

    def arrows(self) -> list[tuple[Card, Card, list[Step]]]:
        """Each arrow with the steps that it stands for: none, where no gradient flows."""
        between: dict[tuple[Card, Card], list[Step]] = {pair: [] for pair in self.pairs}
        for step in self.steps:
            between.get((self.card_of[step.source], self.card_of[step.target]), []).append(step)
        return [
            (*pair, group)
            for pair, steps in between.items()
            for group in ([[step] for step in steps] if 0 < len(steps) <= MOST_PARALLEL else [steps])
        ]

    @property
    def notice(self) -> str:
        """What was folded, if anything."""
        parts = (
            ["each module is one card, with the largest entry of each gradient"]
            if any(card.module for card in self.cards)
            else []
        )
        parts += [f"{len(card.values):,} in the middle are left out" for card in self.cards if card.is_middle]
        return f"Folded from {len(self.values):,} nodes: {', and '.join(parts)}." if parts else ""


def excerpt(steps: list[Step]) -> list[Step | str]:
    """The steps, with a remark in place of the middle if they are too many."""
    if len(steps) <= MOST_STEPS:
        return list(steps)
    half = MOST_STEPS // 2
    return [*steps[:half], f"Folded: steps {half + 1:,} to {len(steps) - half:,} are left out.", *steps[-half:]]
