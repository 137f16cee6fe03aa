"""What is written on cards, arrows and the legend."""

import math

from autograd.graph import Array
from autograd.viz import numerals
from autograd.viz.colours import CURRENT, FAINT, INF, INK, LINK, MUTED, NAN, NOTE, ZERO, Scale
from autograd.viz.diagram import Delivery, Diagram
from autograd.viz.folding import Card
from autograd.viz.formulas import Term
from autograd.viz.markup import LINE, SANS, cell, chip, lines, packed, remark, roomy, table, text
from autograd.viz.numerals import as_matrix, is_small, number, size_of, summary
from autograd.viz.values import Value, statement

STYLES = {
    "parameter": {"style": "filled,solid", "fillcolor": "#fff7e8", "color": "#a86a12", "penwidth": "2"},
    "intermediate": {"style": "filled,rounded", "fillcolor": "#ffffff", "color": MUTED, "penwidth": "1"},
    "data": {"style": "filled,dashed", "fillcolor": "#f3f4f6", "color": MUTED, "penwidth": "1"},
}
MOST_RESULTS, MOST_PARAMETERS = 3, 16  # on one card
EMPTY, CLEAR = "#eef0f4", "#ffffff01"  # the fills of a gradient that is yet to come, and of a cell that has no colour

Entries = list[list[tuple[str, str | None]]]  # the text and the fill of each cell


def is_wide(value: Value) -> bool:
    """Whether its gradient goes below its numbers, not beside them."""
    return not is_small(value.array) or math.prod(value.shape[-1:]) > 4


def key_of(term: Term) -> str:
    """What the page calls an array."""
    return f"{'g' if term.is_gradient else 'v'}{term.value.number}"


class Labels:
    def __init__(
        self,
        diagram: Diagram,
        scale: Scale,
        step: int | None = None,
        blank: bool = False,
        opens: set[Card] | None = None,
    ) -> None:
        """The pass as it is after `step`, or with nothing filled in. A page says which cards it `opens`."""
        self.diagram, self.scale, self.step, self.blank = diagram, scale, step, blank
        self.opens, self.is_for_page, self.trouble = opens or (), opens is not None, diagram.whole.trouble
        self.blocks: dict[Term, bool] = {}  # the arrays that have been written, and whether as a single chip

    def has_passed(self, number: int) -> bool:
        """A worksheet for a step has those before it filled in."""
        return not self.blank if self.step is None else number <= self.step - self.blank

    def is_current(self, card: Card) -> bool:
        if self.step is None:
            return False
        step = self.diagram.whole.steps[self.step - 1] if self.step else None
        return any(
            self.diagram.card_of[x] is card for x in ([step.source, step.target] if step else self.diagram.outputs)
        )

    def trouble_in(self, card: Card) -> str | None:
        """The colour of the first NaN or inf, if it is on this card."""
        trouble = self.trouble
        is_due = trouble and (not trouble.step or self.has_passed(trouble.step.number))
        return trouble.colour if trouble and is_due and self.diagram.card_of.get(trouble.value) is card else None

    def trouble_at(self, delivery: Delivery) -> bool:
        return bool(self.trouble and self.trouble.step in delivery.steps)

    # Cards.

    def of_card(self, card: Card) -> str:
        if card.is_middle:
            names = ", ".join(x.name for x in card.results[:4]) + ", …" * (len(card.results) > 4)
            parts = f"… {len(card.values):,} nodes left out …", f"They give {names}."
            return table(
                [[cell(text(line, size, MUTED, SANS), "CENTER")] for line, size in zip(parts, (13, 11), strict=True)], 4
            )
        rows = self._of_folded(card) if card.is_folded else self._of_value(card.values[0])
        if self.trouble and self.diagram.card_of.get(self.trouble.value) is card:
            words = f"first {self.trouble.word}{', on the way back' * bool(self.trouble.step)}"
            words += ", harmless" * self.trouble.is_harmless
            colour = self.trouble_in(card)
            flag = text(words if colour else "", 12, "#ffffff", SANS, bold=True)
            rows.insert(0, cell(flag, "CENTER", bgcolor=colour, height=20))
        return table([[row] for row in rows], padding=1)

    def _heading(self, left: str, right: str) -> str:
        return packed([left, cell(width=10)], [right])

    def _of_value(self, value: Value) -> list[str]:
        what, definition = value.op.name if value.op else value.kind, self.diagram.definition(value)
        is_plain = f"= {what}(" in definition or self.diagram.unit_of[value].is_folded
        tag = f"{'' if is_plain else f'{what} · '}{value.shape or 'scalar'}"
        rows = [self._heading(roomy(definition, 13, bold=True), cell(remark(tag), "RIGHT"))]
        if value.line:
            rows.append(roomy(value.line[: LINE - 1] + "…" * (len(value.line) >= LINE), 9, colour=MUTED))
        return [*rows, self._numbers(value)]

    def _numbers(self, value: Value) -> str:
        blocks = [self._block([remark("value")], Term(value))]
        if value.is_helper:
            blocks.append([cell(), cell(remark("a helper that the rule reads; it needs no gradient"))])
        elif value.kind != "data":
            names = [value.gradient_name, *([f"= {value.alias.gradient_name}"] if value.alias else [])]
            if self.blank or value.alias not in self.diagram.visible:
                names = names[:1]
            caption = [text(name, bold=True) for name in (names if len(names[0]) <= 8 else ["grad"])]
            blocks.append(self._block(caption, Term(value, True)))
        is_summed_up = not is_small(value.array) and self.diagram.card_of[value].is_folded
        if (is_summed_up or not is_wide(value)) and len(blocks) == 2:
            blocks = [[*blocks[0], cell(width=6), *blocks[1]]]
        return packed([cell(table(blocks, spacing=2))])

    def _of_folded(self, card: Card) -> list[str]:
        """Its results, and then a line for each parameter."""
        rows, sent = [], self.diagram.lines(card)
        opener = cell(
            text("open ▸", 12, LINK, SANS, True), "RIGHT", href="#", id=f"open{card.values[0].number}", width=50
        )
        if card.module or card in self.opens:
            title = roomy(card.module.title if card.module else "formula", 12, face=SANS, colour=MUTED, bold=True)
            rows.append(self._heading(title, opener if card in self.opens else cell()))
        for value in card.results[:MOST_RESULTS]:
            rows += (
                [self._in_brief(value, self.diagram.definition(value))]
                if self.diagram.is_brief
                else self._of_value(value)
            )
        for delivery in sent[:MOST_PARAMETERS]:
            value, is_home = delivery.target, self.diagram.card_of[delivery.target] is card
            if self.diagram.is_brief:
                parts = [self._in_brief(value, value.name if card.module else self.diagram.rule(delivery), delivery)]
            else:
                tag = cell(remark(f"parameter · {value.shape or 'scalar'}"), "RIGHT")
                parts = [self._heading(roomy(value.name, 12, bold=True), tag), self._rule([delivery])]
                parts += [self._numbers(value)] * is_home
            rows.append(cell(table([[part] for part in parts], 1), bgcolor=STYLES["parameter"]["fillcolor"]))
        if more := len(sent[MOST_PARAMETERS:]) + len(card.results[MOST_RESULTS:]):
            rows.append(cell(remark(f"and {more:,} more")))
        return rows + [self._rule([delivery]) for delivery in self.diagram.fan(card)]

    def _in_brief(self, value: Value, words: str, delivery: Delivery | None = None) -> str:
        """One line, which ends with the size of the gradient."""
        left = [roomy(words, 12, bold=True)]
        if delivery:
            instead = None if words == value.name or self.has_passed(delivery.number) else value.gradient_name
            left = [self._badge(delivery), cell(width=4), roomy(words, 11, instead)]
        is_home = not delivery or self.diagram.card_of[value] is delivery.source
        about = str(value.shape) if value.shape else f"{value.name * bool(delivery)} = {summary(value.data)[0]}"
        if is_home and value.gradient is not None:
            size = self._cells(Term(value, True), as_chip=True)
        else:
            size = cell(remark(" " if is_home else "shared"), "CENTER", width=68)
        return packed([*left, cell(width=10)], [cell(remark(about)), cell(width=6), size])

    # Numbers.

    def entries(self, term: Term, array: Array, as_chip: bool) -> Entries:
        """The cells for `array`: the term's own numbers, or a gradient's so far. They are as many for either."""

        def fill(size: float) -> str | None:
            return self.scale.colour(size) if term.is_gradient or not math.isfinite(size) else None

        if as_chip:
            size = math.nan if array is None else size_of(array)
            words = (
                summary(array)[0] if array is None or array.size == 1 else f"{size:.1e}" if size > 0 else number(size)
            )
            return [[(words, None if array is None else fill(size))]]
        if term.array is None or not is_small(term.array):
            first, *rest = summary(array)
            return [[(line, None if array is None else fill(size_of(array)))] for line in (first, ", ".join(rest))]
        texts = numerals.table(array, like=term.array)[0]
        return [
            [(words, fill(abs(x))) for words, x in zip(*row, strict=True)]
            for row in zip(texts, as_matrix(array), strict=True)
        ]

    def _so_far(self, value: Value) -> Array:
        count = sum(self.has_passed(step.number) for step in self.diagram.whole.steps_to[value])
        is_seed = not value.contributions and self.has_passed(0)
        return self.diagram.whole.totals(value, {count})[count] if count or is_seed else None

    def _cells(self, term: Term, as_chip: bool = False) -> str:
        self.blocks[term], final = as_chip, self.entries(term, term.array, as_chip)
        shown = final
        if term.is_gradient and (self.blank or self.step is not None):
            so_far = self._so_far(term.value)
            shown = (
                [[("", EMPTY)] * len(row) for row in final] if so_far is None else self.entries(term, so_far, as_chip)
            )
        may_change = term.is_gradient and (term.value.contributions > 1 or self.blank)
        letters = max(9 if as_chip else 7 if may_change else 2, *(len(words) for row in final for words, _ in row))
        width, clear = round(6.7 * letters) + 6, CLEAR if self.is_for_page else None
        align = "RIGHT" if len(final) * len(final[0]) > 1 and is_small(term.value.array) else "CENTER"
        rows = [[chip(words, fill or clear, align, width=width, height=16) for words, fill in row] for row in shown]
        link = {"href": "#", "id": key_of(term)} if self.is_for_page else {}
        return cell(table(rows, 1, 0, **link))

    def _block(self, caption: list[str], term: Term) -> list[str]:
        """A caption, and beside it the numbers or their summary."""
        factor = numerals.table(term.array)[1] if term.array is not None and is_small(term.array) else ""
        is_hidden = term.is_gradient and (self.blank or self.step is not None) and self._so_far(term.value) is None
        caption = [*caption, text(" " if is_hidden else factor, 10, bold=True)] if factor else caption
        return [cell(lines(caption, "RIGHT"), "RIGHT", cellpadding=2, width=58 if factor else None), self._cells(term)]

    # Rules.

    def _badge(self, first: Delivery, last: Delivery | None = None) -> str:
        words = f"{first.number}–{last.number}" if last and last is not first else str(first.number)
        colour = CURRENT if first.number == self.step else INK if self.blank or self.has_passed(first.number) else FAINT
        link = {"href": "#", "id": f"step{first.number}"} if self.is_for_page else {}
        return cell(
            text(words, 11, "#ffffff", SANS, bold=True), "CENTER", bgcolor=colour, width=18, cellpadding=2, **link
        )

    def _rule(self, sent: list[Delivery]) -> str:
        first, is_shown = sent[0], self.has_passed(sent[0].number)
        if len(sent) > 1:
            parts = [cell(remark(f"{len(sent):,} steps"))]
        else:
            rule = self.diagram.rule(first)
            if first.is_one_of_several and first.target.array.size == 1:
                rule += f" → {summary(first.outgoing)[0]}"
            gap = statement(first.target, "", first.is_one_of_several)
            gap = gap + "_" * max(min(len(rule), LINE) - len(gap), 24) if self.blank else ""
            parts = [roomy(max(rule, gap, key=len), 12, rule if is_shown else gap)]
            notes = [] if self.blank or (self.diagram.is_brief and first.source.is_folded) else first.notes
            parts += [roomy(note, 11, None if is_shown else "", SANS, colour=NOTE) for note in notes]
        rows = [[cell() if k else self._badge(first, sent[-1]), cell(width=3), part] for k, part in enumerate(parts)]
        return packed([cell(table(rows, padding=1))])

    def of_arrow(self, sent: list[Delivery]) -> str:
        if sent[0] in self.diagram.fan(sent[0].source):
            return table([[cell(width=2), self._badge(sent[0], sent[-1])]])
        # Graphviz shifts a label as it bends the arrow, after the boxes are fixed. Leave it room.
        slack = [cell(width=24)] if sent[0].source.boxes else []
        return table([[cell(width=2), cell(table([[self._rule(sent)]]), bgcolor="white"), *slack]], spacing=4)

    def legend(self) -> str:
        name = self.diagram.values[0].name
        name = name if len(name) <= 20 else f"{name[:19]}…"
        advice = "Fill in the blanks in order." if self.blank else "Follow the arrows in order."
        heading = [
            cell(text(f"Backward pass of {name}", 16, INK, SANS, bold=True)),
            cell(remark(f"dx means ∂{name}/∂x. {advice}"), "RIGHT"),
        ]
        keys = []
        for kind, style in STYLES.items():
            outline = {"border": style["penwidth"], "color": style["color"], "style": style["style"].split(",")[1]}
            keys.append(cell(remark(kind, INK), "CENTER", bgcolor=style["fillcolor"], cellpadding=4, **outline))
        if self.has_passed(0):
            keys.append(cell(remark("gradient size"), "RIGHT", width=90))
            keys.append(
                cell(table([[chip(power, colour, width=42) for power, colour in self.scale.ticks()]], padding=3))
            )
            keys += [chip(words, colour, width=30) for words, colour in (("0", ZERO), ("inf", INF), ("NaN", NAN))]
        rows = [heading, keys, [cell(remark(self.diagram.notice, NOTE) if self.diagram.notice else "")]]
        if self.trouble and not (self.trouble.step and self.blank):
            rows.append([cell(remark(self.trouble.message, self.trouble.colour))])
        return table([[cell(table([row], spacing=4))] for row in rows])
