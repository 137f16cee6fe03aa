"""The Graphviz picture: where the cards and arrows go, and who draws them."""

import shutil
from collections import Counter
from typing import Any

from autograd.viz import labels
from autograd.viz.colours import FAINT, MUTED, Scale
from autograd.viz.folding import Card, Diagram
from autograd.viz.names import Box
from autograd.viz.numerals import is_small, size_of
from autograd.viz.record import Step

FOLDED = {"shape": "box3d", "style": "filled", "fillcolor": "#ffffff", "color": MUTED}
BOX_FILLS = "#f6f8fc", "#eaeff8"
INCHES_PER_LETTER = 0.11


class Picture:
    def __init__(self, diagram: Diagram) -> None:
        self.diagram = diagram
        self.arrows = diagram.arrows()
        self.drops = self._drops()
        self.ids = {card: f"card{k}" for k, card in enumerate(diagram.cards)}
        shown = [value for card in diagram.cards if not card.is_middle for value in card.values]
        self.scale = Scale(size_of(value.gradient) for value in shown if value.gradient is not None)

    def dot(self, **attributes: str) -> str:
        import graphviz

        graph = graphviz.Digraph("backward")
        graph.attr(label=f"<{labels.legend(self.diagram, self.scale)}>", labelloc="t", fontname=labels.SANS)
        graph.attr(ranksep="0.16", nodesep="0.25", pad="0.15", bgcolor="white", newrank="true", **attributes)
        graph.attr("node", shape="box", margin="0.08,0.04", width="0", height="0", fontname=labels.SANS)
        graph.attr("edge", arrowsize="0.7", fontname=labels.SANS)
        # Cards start out from left to right in this order, and labels go to the right of their arrows.
        self._place(graph, sorted(self.diagram.cards, key=lambda card: (not _is_data(card), _is_leaf(card))), 0)
        self._connect(graph)
        return graph.source

    def render(self, format: str) -> bytes:
        source = self.dot(dpi="144", size="110,110") if format == "png" else self.dot()
        if shutil.which("dot"):
            import graphviz

            return graphviz.pipe("dot", format, source.encode())
        try:
            import pygraphviz
        except ImportError:
            raise ImportError(
                'Drawing needs Graphviz: run pip install ".[viz]" in the clone, or put `dot` on the PATH. '
                "Printing, to_dot() and saving a .dot file work without it."
            ) from None
        return pygraphviz.AGraph(string=source).draw(format=format, prog="dot")

    def _place(self, graph: Any, cards: list[Card], depth: int) -> None:
        inside: dict[Box, list[Card]] = {}
        for card in cards:
            if len(card.boxes) > depth:
                inside.setdefault(card.boxes[depth], []).append(card)
                continue
            style = FOLDED if card.module or card.is_middle else labels.STYLES[card.values[0].kind]
            width = f"{2 * INCHES_PER_LETTER * self._letters_beside_arrow(card):.1f}"
            graph.node(self.ids[card], f"<{labels.of_card(card, self.scale)}>", id=self.ids[card], width=width, **style)
        for box, members in inside.items():
            with graph.subgraph(name=f"cluster_{box.key}") as cluster:
                cluster.attr(label=f"<{labels.text(labels.title(box), 12, MUTED, labels.SANS, bold=True)}>")
                cluster.attr(labeljust="l", style="filled,rounded", color="#c3cce0", fillcolor=BOX_FILLS[depth % 2])
                self._place(cluster, members, depth + 1)

    def _letters_beside_arrow(self, card: Card) -> int:
        """A box is sure to hold only its cards. So half a card spans the box's title, and a label on the way out."""
        if _is_leaf(card) or not card.boxes:
            return 0
        lengths = [min(len(labels.title(box)), 30) for box in card.boxes]
        for source, target, steps in self.arrows:
            if source is card and len(steps) == 1 and target.boxes != card.boxes and self.drops[card, target] > 1:
                lengths.append(min(len(steps[0].rule), labels.LINE) + 4)
        return max(lengths)

    def _connect(self, graph: Any) -> None:
        """Draw the arrows, with lengths that make the picture tall and narrow, like a page."""
        users = Counter(target for _, target in self.diagram.pairs)
        for k, (source, target, steps) in enumerate(self.arrows):
            ends, style = [self.ids[source], self.ids[target]], self._style(steps)
            has_room = not source.boxes and len(source.values) == 1 and not _fills_a_row(source)
            if _is_data(target) and users[target] == 1 and has_room:
                with graph.subgraph(graph_attr={"rank": "same"}) as row:  # to the left of its one user
                    row.edge(*reversed(ends), id=f"arrow{k}", weight="20", **style)
                continue
            # Boxes pull their sides in with a weight of 128, which would push a label out of a lighter arrow's box.
            weight = 1 if not steps or _is_leaf(target) else 150 if source.boxes else 20
            graph.edge(*ends, id=f"arrow{k}", minlen=str(self.drops[source, target]), weight=str(weight), **style)

    def _drops(self) -> dict[tuple[Card, Card], int]:
        """How many rows each arrow goes down: wide leaves get one to themselves, and a box ends before the next."""
        drops, rows, depths = {}, Counter[Card](), Counter[Card]()
        for source, target in self.diagram.pairs:
            if _is_data(target) and not source.boxes:
                drops[source, target] = 1
            elif _is_leaf(target) and (target.boxes or not _is_data(target)):
                rows[source] += _fills_a_row(target)
                drops[source, target] = max(rows[source], 1)
                depths[source] = drops[source, target] if target.boxes else rows[source]
        return {pair: drops.get(pair, depths[pair[0]] + 1) for pair in self.diagram.pairs}

    def _style(self, steps: list[Step]) -> dict[str, str]:
        if not steps:
            return {"style": "dashed", "color": FAINT, "arrowhead": "none"}
        style = {"label": f"<{labels.of_arrow(steps)}>", "color": MUTED, "penwidth": "2"}
        if len(steps) == 1 and (sent := steps[0].outgoing) is not None:
            size = size_of(sent)
            style["color"] = self.scale.colour(size, brightness=0.8)
            style["penwidth"] = f"{1.2 + 2 * self.scale.level(size):.1f}"
        return style


def _is_leaf(card: Card) -> bool:
    return not any(value.op for value in card.values)


def _fills_a_row(card: Card) -> bool:
    return is_small(card.values[0].array) and labels.is_wide(card.values[0])


def _is_data(card: Card) -> bool:
    return all(value.kind == "data" for value in card.values)
