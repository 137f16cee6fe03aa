"""Where the cards go. Graphviz places them: this says which row each is in, and which strip if there are several."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping

from autograd.viz import labels
from autograd.viz.diagram import Diagram
from autograd.viz.folding import Card
from autograd.viz.numerals import is_small

Pair = tuple[Card, Card]


def is_leaf(card: Card) -> bool:
    return not card.is_folded and not card.ops


def is_data(card: Card) -> bool:
    return is_leaf(card) and card.values[0].kind == "data"


def fills_a_row(card: Card) -> bool:
    return is_small(card.values[0].array) and labels.is_wide(card.values[0])


def like_a_page(diagram: Diagram) -> dict[Pair, int]:
    """How many rows each arrow goes down: wide leaves get one to themselves, and a box ends before the next."""
    drops, rows, depths = {}, Counter[Card](), Counter[Card]()
    for source, target in diagram.pairs:
        if is_data(target) and not source.boxes:
            drops[source, target] = 1
        elif is_leaf(target) and (target.boxes or not is_data(target)):
            rows[source] += fills_a_row(target)
            drops[source, target] = max(rows[source], 1)
            depths[source] = drops[source, target] if target.boxes else rows[source]
    return {pair: drops.get(pair, depths[pair[0]] + 1) for pair in diagram.pairs}


def staggered(diagram: Diagram, most: int) -> dict[Pair, int]:
    """The same, for rows of at most so many cards."""
    users, row_of, counts = defaultdict(list), dict[Card, int](), Counter[int]()
    for source, target in diagram.pairs:
        users[target].append(source)
    for card in diagram.cards:
        first = max((row_of.get(user, 0) + 1 for user in users[card]), default=0)
        row_of[card] = next(row for row in itertools.count(first) if counts[row] < most)
        counts[row_of[card]] += 1
    return {(source, target): max(row_of[target] - row_of[source], 1) for source, target in diagram.pairs}


def in_strips(diagram: Diagram, places: Mapping[Card, float], count: int) -> dict[Card, int]:
    """Cut a long picture up like a newspaper's columns, where few arrows cross. `places` is how far along cards are."""
    order = sorted((card for card in diagram.cards if not is_leaf(card)), key=places.__getitem__)
    rank = {card: i for i, card in enumerate(order)}
    for source, target in diagram.pairs:  # a leaf stays with the last card that uses it
        if is_leaf(target):
            rank[target] = max(rank.get(target, 0), rank[source])
    start, length = min(places.values()), (max(places.values()) - min(places.values())) / count

    def cost(cut: int, ideal: float) -> float:
        crossing = sum((rank[a] < cut) != (rank[b] < cut) for a, b in diagram.pairs)
        return crossing + 6 * abs(places[order[cut]] - ideal) / length

    ideals = [start + k * length for k in range(1, count)] if len(order) > 1 and length else []
    cuts = {min(range(1, len(order)), key=lambda cut: cost(cut, ideal)) for ideal in ideals}
    return {card: sum(cut <= rank.get(card, 0) for cut in cuts) for card in diagram.cards}
