"""The picture, in Graphviz's language."""

import math
from collections import Counter
from typing import Any

from autograd.viz import labels, layout
from autograd.viz.colours import CURRENT, FAINT, FIRST, MUTED, Scale
from autograd.viz.diagram import Delivery, Diagram
from autograd.viz.drawing import Measures, measure
from autograd.viz.folding import Card
from autograd.viz.labels import Labels
from autograd.viz.layout import is_data, is_leaf
from autograd.viz.markup import SANS, text
from autograd.viz.names import Box
from autograd.viz.numerals import size_of

FOLDED = {"shape": "box3d", "style": "filled", "fillcolor": "#ffffff", "color": MUTED}
BOX_FILLS = "#f6f8fc", "#eaeff8"
INCHES_PER_LETTER = 0.11
LONGEST = 3  # times its other side


class Picture:
    def __init__(self, diagram: Diagram, direction: str, scale: Scale) -> None:
        self.diagram, self.scale, self.is_down = diagram, scale, direction == "down"
        self.arrows = diagram.arrows()
        self.ids = {card: f"card{k}" for k, card in enumerate(diagram.cards)}
        self.drops = layout.like_a_page(diagram) if self.is_down else dict.fromkeys(diagram.pairs, 1)
        self.strips = dict.fromkeys(diagram.cards, 0)
        self.gap = 0.16  # inches between rows
        self.pad = 0.15, 0.15  # inches, along and across

    def reshape(self, may_cut: bool) -> None:
        """Try layouts until neither side is over three times the other. It is the same for each step of a talk."""

        def measured() -> Measures:
            return measure(self.dot(Labels(self.diagram, self.scale)), self.is_down)

        size = measured()
        if size.across > LONGEST * size.along:
            self.gap = 0.7  # a wide picture has many slanting arrows, which need the room
            size = measured()
        for most in (8, 5, 3, 2):
            if size.across > LONGEST * size.along:
                self.drops = layout.staggered(self.diagram, most)
                size = measured()
        places = {card: size.places[name] for card, name in self.ids.items()}
        # A slide is wide, so a tall picture is cut up sooner.
        limit = 2.6 if self.is_down else 4.5
        first = max(round(math.sqrt(size.along / size.across / 1.5)), 2)
        for count in range(first, first + 3) if may_cut else ():
            if size.along > limit * size.across:
                self.strips, limit = layout.in_strips(self.diagram, places, count), LONGEST
                size = measured()
        along, across = (max((b / LONGEST - a) / 2, 0) * may_cut + 0.15 for a, b in (size[:2], size[1::-1]))
        self.pad = along, across

    def dot(self, written: Labels, **attributes: str) -> str:
        import graphviz

        graph = graphviz.Digraph("backward")
        if not written.is_for_page:
            graph.attr(label=f"<{written.legend()}>", labelloc="t", fontname=SANS)
        pad = ",".join(f"{x:.2f}" for x in (self.pad[::-1] if self.is_down else self.pad))
        graph.attr(ranksep=str(self.gap), nodesep="0.25", pad=pad, bgcolor="white", newrank="true", **attributes)
        graph.attr(rankdir="TB" if self.is_down else "LR")
        graph.attr("node", shape="box", margin="0.08,0.04", width="0", height="0", fontname=SANS)
        graph.attr("edge", arrowsize="0.7", fontname=SANS)
        # Cards start out from left to right in this order, and labels go to the right of their arrows.
        cards = sorted(self.diagram.cards, key=lambda card: (not is_data(card), is_leaf(card)))
        if count := max(self.strips.values()):
            self._place_strips(graph, written, cards, count + 1)
        else:
            self._place(graph, written, cards, 0)
        self._connect(graph, written)
        return graph.source

    def _strip_name(self, strip: int) -> str:
        return f"{'column' if self.is_down else 'row'} {strip + 1}"

    def _place_strips(self, graph: Any, written: Labels, cards: list[Card], count: int) -> None:
        """Each has a heading, and a stub for each card of another strip that its arrows lead to."""
        with graph.subgraph(graph_attr={"rank": "same"}) as headings:
            for strip in range(count):
                headings.node(f"strip{strip}", f"<{text(self._strip_name(strip), 13, MUTED, SANS)}>", shape="plain")
            headings.edges((f"strip{k}", f"strip{k + 1}") for k in range(count - 1))
            headings.edge_attr["style"] = "invis"
        for strip in range(count):
            members = [card for card in cards if self.strips[card] == strip]
            self._place(graph, written, members, 0)
            reached = {b for a, b in self.diagram.pairs if self.strips[a] == strip}
            for top in (card for card in members if card not in reached and not is_leaf(card)):
                graph.edge(f"strip{strip}", self.ids[top], style="invis", weight="20")
            for card in (x for x in cards if x in reached and self.strips[x] != strip):
                words = f"to {card.results[0].name}, in {self._strip_name(self.strips[card])}"
                graph.node(f"{self.ids[card]}from{strip}", f"<{text(words, 12, MUTED, SANS)}>", shape="plaintext")

    def _place(self, graph: Any, written: Labels, cards: list[Card], depth: int) -> None:
        inside: dict[Box, list[Card]] = {}
        for card in cards:
            if len(card.boxes) > depth:
                inside.setdefault(card.boxes[depth], []).append(card)
                continue
            style = FOLDED if card.is_folded else labels.STYLES[card.values[0].kind]
            if colour := CURRENT if written.is_current(card) else written.trouble_in(card):
                style = style | {"color": colour, "penwidth": "3"}
            width = f"{2 * INCHES_PER_LETTER * self._letters_beside_arrow(card):.1f}"
            graph.node(self.ids[card], f"<{written.of_card(card)}>", id=self.ids[card], width=width, **style)
        for box, members in inside.items():
            with graph.subgraph(name=f"cluster_{box.key}_{self.strips[members[0]]}") as cluster:
                cluster.attr(label=f"<{text(box.title, 12, MUTED, SANS, bold=True)}>")
                cluster.attr(labeljust="l", style="filled,rounded", color="#c3cce0", fillcolor=BOX_FILLS[depth % 2])
                self._place(cluster, written, members, depth + 1)

    def _letters_beside_arrow(self, card: Card) -> int:
        """A box is sure to hold only its cards. So half a card spans the box's title, and a label on the way out."""
        if is_leaf(card) or not card.boxes or not self.is_down:
            return 0
        lengths = [min(len(box.title), 30) for box in card.boxes]
        for source, target, sent in self.arrows:
            if source is card and len(sent) == 1 and target.boxes != card.boxes and self.drops[card, target] > 1:
                lengths.append(min(len(self.diagram.rule(sent[0])), labels.LINE) + 4)
        return max(lengths)

    def _connect(self, graph: Any, written: Labels) -> None:
        users = Counter(target for _, target in self.diagram.pairs)
        for k, (source, target, sent) in enumerate(self.arrows):
            ends, style = [self.ids[source], self.ids[target]], {"id": f"arrow{k}", **self._style(sent, written)}
            has_room = self.is_down and not (source.boxes or source.is_folded or layout.fills_a_row(source))
            if self.strips[source] != self.strips[target]:
                graph.edge(ends[0], f"{ends[1]}from{self.strips[source]}", weight="20", **style)
            elif is_data(target) and users[target] == 1 and has_room:
                with graph.subgraph(graph_attr={"rank": "same"}) as row:  # to the left of its one user
                    row.edge(*reversed(ends), weight="20", **style)
            else:
                # Boxes pull their sides in with a weight of 128, which would push a label out of a lighter arrow's box.
                weight = 1 if not sent or is_leaf(target) else 150 if source.boxes else 20
                graph.edge(*ends, minlen=str(self.drops[source, target]), weight=str(weight), **style)

    def _style(self, sent: list[Delivery], written: Labels) -> dict[str, str]:
        if not sent:
            return {"style": "dashed", "color": FAINT, "arrowhead": "none"}
        style = {"label": f"<{written.of_arrow(sent)}>", "color": MUTED, "penwidth": "2"}
        if any(x.number == written.step for x in sent):
            return style | {"color": CURRENT, "penwidth": "4"}
        if not written.has_passed(sent[0].number):
            return style | {"color": MUTED if written.blank else FAINT}
        if any(map(written.trouble_at, sent)):
            return style | {"color": FIRST, "penwidth": "4"}
        if len(sent) == 1 and sent[0].outgoing is not None:
            size = size_of(sent[0].outgoing)
            style["color"] = self.scale.colour(size, brightness=0.8)
            style["penwidth"] = f"{1.2 + 2 * self.scale.level(size):.1f}"
        return style
