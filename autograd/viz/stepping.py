"""What the page of a backward pass is told: a view of the whole, one of each folded card, and their steps."""

from __future__ import annotations

import bisect
import re

from autograd.viz.colours import INK
from autograd.viz.diagram import Delivery, Diagram
from autograd.viz.drawing import render
from autograd.viz.folding import Card, excerpt, left_out
from autograd.viz.formulas import Formula, Term
from autograd.viz.heat_maps import Numbers
from autograd.viz.labels import Labels, key_of
from autograd.viz.markup import MONO
from autograd.viz.page import ASSETS, Page
from autograd.viz.picture import Picture
from autograd.viz.values import Value

MOST_CARDS = 500  # in all the views. Cards beyond that don't open
MOST_LISTED = 5000  # values that a search finds. Beyond that, it finds those that are in sight or have the user's names
MOST_MAPPED = 1500  # arrays. The rest are summarised
USUAL = re.compile(
    f' (xml:space="preserve"|text-anchor="start"|font-family="{MONO}"|'
    f'font-size="11.00"|fill="{INK}"(?=>)|stroke="none")'
)
SCRIPTS = "stage.js", "picture.js", "figures.js", "arithmetic.js", "panel.js", "search.js", "backward.js"
PARTS = "backward.html", "backward.css", *SCRIPTS


def as_page(diagram: Diagram, direction: str = "down", step: int | None = None) -> Page:
    record = _Record(diagram, direction).all() | {"start": step or 0}
    return Page(f"Backward pass of {diagram.values[0].name}", [ASSETS / name for name in PARTS], record)


class _Record:
    def __init__(self, top: Diagram, direction: str) -> None:
        self.whole, self.direction, self.top = top.whole, direction, top
        self.scale = top.scale()
        self.numbers = Numbers(self.scale)
        self.arrays: dict[str, int] = {}  # the map of each, by its key
        self.homes: dict[Value, int] = {}  # the outermost view that shows each value

    def all(self) -> dict:
        diagrams, opens = self._diagrams()
        views = [self._view(k, diagram, opens[k]) for k, diagram in enumerate(diagrams)]
        for outer, each in enumerate(opens):
            for card, inner in each.items():
                views[inner] |= {"outer": outer, "title": card.module.title if card.module else card.results[0].name}
        for k, diagram in reversed([*enumerate(diagrams)]):  # what no view shows is found in the card that holds it
            self.homes = dict.fromkeys(diagram.own, k) | self.homes
        is_few, trouble = len(self.whole.values) <= MOST_LISTED, self.whole.trouble
        shown = {int(key[1:]) for key in self.arrays} | ({trouble.value.number} if trouble else set())
        values = [x for x in self.whole.values if is_few or not x.is_invented or x.number in shown]
        record = {
            "count": len(self.whole.steps),
            "views": views,
            "values": {value.number: self._value(value, diagrams[self.homes[value]]) for value in values},
            "arrays": self.arrays,
            "modules": self._modules(values),
            "legend": self.scale.ticks(),
        }
        if trouble:
            where = {"value": trouble.value.number, "step": trouble.step and trouble.step.number}
            where["view"] = self._innermost(diagrams, trouble.source)
            record["trouble"] = {"word": trouble.word, "message": trouble.message, "colour": trouble.colour, **where}
        return record | self.numbers.record()

    def _diagrams(self) -> tuple[list[Diagram], list[dict[Card, int]]]:
        """Outermost first. And for each, which of them its cards open."""
        diagrams, opens, room = [self.top], list[dict[Card, int]](), MOST_CARDS
        trouble = self.whole.trouble
        for diagram in diagrams:  # which grows on the way
            opens.append({})
            for card in dict.fromkeys([*diagram.cards, *diagram.unit_of.values()]):
                has_trouble = trouble and trouble.value in card.values
                is_wanted = has_trouble or (room > 0 and (card.module or card in diagram.cards))
                is_all = len(card.values) == len(diagram.own) and diagram is not self.top and not card.module
                has_more = len(card.ops) > 1 or (card.is_folded and diagram.is_brief and card in diagram.cards)
                if is_wanted and has_more and not card.is_middle and not is_all:
                    opens[-1][card] = len(diagrams)
                    diagrams.append(diagram.inside(card))
                    room -= len(diagrams[-1].cards)
        return diagrams, opens

    def _innermost(self, diagrams: list[Diagram], value: Value) -> int:
        """The first view in which the op that made a value is not folded up with others."""
        holding = [k for k, diagram in enumerate(diagrams) if value in diagram.own]
        return next((k for k in holding if len(diagrams[k].unit_of[value].ops) <= 1), holding[-1])

    def _modules(self, values: list[Value]) -> dict[str, int]:
        """The result of each module, by its title."""
        return {box.title: value.number for value in reversed(values) if value.op for box in value.boxes}

    def _value(self, value: Value, diagram: Diagram) -> dict:
        for term in Term(value), Term(value, True):
            self.key(term, is_drawn=value.kind == "parameter")
        return {
            "name": value.name,
            "gradient": value.gradient_name,
            "definition": diagram.definition(value) if value in diagram.visible else value.definition,
            "view": self.homes[value],
            "line": value.line,
        }

    def key(self, term: Term, is_drawn: bool = True) -> str:
        has_none = term.is_gradient and term.value.whole_gradient is None and not term.value.contributions
        if (key := key_of(term)) not in self.arrays and not has_none:
            is_drawn &= len(self.arrays) < MOST_MAPPED
            self.arrays[key] = self.numbers.map_of(term.array, term.is_gradient, is_drawn)
        return key

    def _view(self, number: int, diagram: Diagram, opens: dict[Card, int]) -> dict:
        picture = Picture(diagram, self.direction, self.scale)
        picture.reshape(may_cut=False)
        written = Labels(diagram, self.scale, opens={*opens})
        svg = render(picture.dot(written), "svg").decode()
        for term in written.blocks:
            self.key(term)
            if term.value in diagram.own:
                self.homes.setdefault(term.value, number)
        view = _View(self, picture, opens)
        steps = view.backward()
        numbers = sorted(step["number"] for step in steps)
        return {
            "picture": _plain(svg),
            "notice": diagram.notice,
            "opens": {card.values[0].number: inner for card, inner in opens.items()},
            "cards": {name: [x.number for x in card.shown] for card, name in picture.ids.items()},
            "forward": view.forward(),
            "backward": steps,
            "growth": {
                key_of(term): self._growth(written, term, numbers) for term in written.blocks if term.is_gradient
            },
        }

    def _growth(self, written: Labels, term: Term, numbers: list[int]) -> list:
        """What a card says of a gradient from each step on. With no cells, that is what the picture has."""
        arrivals = [step.number for step in self.whole.steps_to[term.value]]
        counts = {bisect.bisect_right(arrivals, number) for number in numbers} - {0, len(arrivals)}
        totals = self.whole.totals(term.value, counts)
        cells = {count: written.entries(term, total, written.blocks[term]) for count, total in totals.items()}
        partial = [[arrivals[count - 1], [x for row in cells[count] for x in row]] for count in sorted(counts)]
        return [*partial, [arrivals[-1] if arrivals else 0, None]]


class _View:
    """The frames of one view."""

    def __init__(self, record: _Record, picture: Picture, opens: dict[Card, int]) -> None:
        self.record, self.numbers, self.picture, self.diagram = record, record.numbers, picture, picture.diagram
        self.opens = opens
        self.arrow_of = {x: f"arrow{k}" for k, (*_, sent) in enumerate(picture.arrows) for x in sent}

    def _about(self, value: Value, formula: Formula | None) -> dict:
        """What frames of both passes have. `value` is the result of the card that is at work."""
        read = [term for term in formula.terms if not term.is_gradient] if formula else []
        return {
            "value": value.number,
            "cards": [self.picture.ids[self.diagram.card_of[value]]],
            "opens": self.opens.get(self.diagram.unit_of[value]),
            "forward": self.diagram.definition(value),
            "operands": [*map(self.record.key, read)],
        }

    def forward(self) -> list[dict]:
        diagram, trouble = self.diagram, self.diagram.whole.trouble
        made = sorted((x for x in diagram.visible & diagram.own if x.op), key=lambda x: x.number)
        frames = []
        for value in excerpt(made, lambda x: bool(trouble and trouble.value in diagram.unit_of[x].values)):
            if isinstance(value, Value):
                frame, card = self._about(value, formula := diagram.making(value)), diagram.unit_of[value]
                read = map(Term, [*diagram.inputs(card), *card.parameters][:8])
                frame["operands"] = frame["operands"] or [*map(self.record.key, read)]
                frame |= {"result": self.record.key(Term(value)), "sums": self.numbers.arithmetic(formula, value.data)}
                frames.append(frame)
        return frames

    def backward(self) -> list[dict]:
        diagram, root = self.diagram, self.diagram.outputs[0]
        shown = excerpt(diagram.deliveries, self._must_be_shown)
        counts: dict[Value, set[int]] = {}
        for x in shown:
            if isinstance(x, Delivery) and x.is_one_of_several:
                counts.setdefault(x.target, set()).add(x.steps[-1].received)
        self.totals = {value: diagram.whole.totals(value, each) for value, each in counts.items()}
        first = min((step.number for x in diagram.own for step in diagram.whole.steps_from[x]), default=1) - 1
        gradient = f"gradient of {root.name}"
        remark = f"The {gradient} has arrived." if first else f"The pass starts from the {gradient} itself."
        start = {"number": first, "incoming": self.record.key(Term(root, True)), "remark": remark}
        frames = [self._about(root, None) | start]
        for x in shown:
            if isinstance(x, Delivery):
                frames.append(self._frame(x))
            else:
                frames.append({"number": x[-1].number, "remark": left_out(x[0].number, x[-1].number)})
        return frames

    def _must_be_shown(self, delivery: Delivery) -> bool:
        whole, steps = self.diagram.whole, delivery.steps
        if whole.trouble and self.diagram.unit_of.get(whole.trouble.source) is delivery.source:
            steps = steps + whole.steps_from[whole.trouble.source]
        return any(map(whole.must_be_shown, steps))

    def _frame(self, delivery: Delivery) -> dict:
        target, formula, count = delivery.target, self.diagram.formula(delivery), delivery.steps[-1].received
        incoming = next((term for term in formula.terms if term.is_gradient), Term(delivery.source.results[0], True))
        frame = self._about(delivery.source.results[0], formula)
        frame["cards"].append(self.picture.ids[self.diagram.card_of[target]])
        frame |= {
            "number": delivery.number,
            "arrow": self.arrow_of.get(delivery),
            "incoming": self.record.key(incoming),
            "rule": self.diagram.rule(delivery),
            "notes": delivery.notes,
            "result": self.record.key(Term(target, True)),
            "sums": self.numbers.arithmetic(formula, delivery.outgoing),
        }
        if delivery.is_one_of_several:
            frame["added"] = self.numbers.map_of(delivery.outgoing, True)
            if count < target.contributions:
                frame["soFar"] = self.numbers.map_of(self.totals[target][count], True)
        return frame


def _plain(svg: str) -> str:
    """At half the length: without links, tips and comments, and without the settings that backward.css makes."""
    svg = re.sub(r"</?a\b[^>]*>|<title>[^<]*</title>|<!--.*?-->|\n", "", svg[svg.index("<svg") :])
    svg = re.sub(r"<[^>]+>", lambda tag: re.sub(r"(\.\d)\d+", r"\1", USUAL.sub("", tag[0])), svg)
    return svg.replace('"', "'")  # which JSON need not escape
