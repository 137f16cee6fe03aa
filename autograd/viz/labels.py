"""What is written on cards, arrows and the legend, as Graphviz's tables. All text goes through `text`."""

import html
import math
import textwrap
from collections.abc import Iterable
from typing import Any

from autograd.graph import Array
from autograd.viz.colours import INF, INK, MUTED, NAN, NOTE, ZERO, Scale, ink_on
from autograd.viz.folding import Card, Diagram
from autograd.viz.names import Box, gradient_of
from autograd.viz.numerals import as_matrix, is_small, number, size_of, summary, table
from autograd.viz.record import Step, Value

SANS, MONO = "Helvetica", "DejaVu Sans Mono,Menlo,Consolas,monospace"
STYLES = {
    "parameter": {"style": "filled,solid", "fillcolor": "#fff7e8", "color": "#a86a12", "penwidth": "2"},
    "intermediate": {"style": "filled,rounded", "fillcolor": "#ffffff", "color": MUTED, "penwidth": "1"},
    "data": {"style": "filled,dashed", "fillcolor": "#f3f4f6", "color": MUTED, "penwidth": "1"},
}
LINE = 60  # characters
MOST_CHIPS = 4


def text(words: str, size: float = 11, colour: str = INK, face: str = MONO, bold: bool = False) -> str:
    lines = textwrap.wrap(words, LINE if face == MONO else 2 * LINE, max_lines=6, placeholder=" …") or [" "]
    # Graphviz reads backslashes even here, and its older versions stumble over a bracket.
    escaped = [html.escape(line).replace("\\", "\\\\").replace("]", "&#93;") for line in lines]
    body = escaped[0] if len(lines) == 1 else _lines(escaped)
    return f'<FONT FACE="{face}" POINT-SIZE="{size}" COLOR="{colour}">{f"<B>{body}</B>" if bold else body}</FONT>'


def _code(words: str, size: float, **style: Any) -> str:
    """A cell with room for its text in a browser too, which sets it a little wider than Graphviz measures it."""
    return _cell(text(words, size, **style), width=math.ceil(0.61 * size * min(len(words), LINE)))


def _remark(words: str, colour: str = MUTED) -> str:
    return text(words, 11, colour, SANS)


def _lines(lines: Iterable[str], align: str = "LEFT") -> str:
    return "".join(f'{line}<BR ALIGN="{align}"/>' for line in lines)


def _cell(content: str = "", align: str = "LEFT", **attributes: object) -> str:
    listed = "".join(f' {key.upper()}="{x}"' for key, x in attributes.items())
    return f'<TD ALIGN="{align}"{listed}>{content}</TD>'


def _table(rows: Iterable[Iterable[str]], padding: int = 0, spacing: int = 0) -> str:
    body = "".join(f"<TR>{''.join(row)}</TR>" for row in rows)
    return f'<TABLE BORDER="0" CELLPADDING="{padding}" CELLSPACING="{spacing}">{body}</TABLE>'


def _chip(words: str, colour: str | None, align: str = "CENTER", **attributes: object) -> str:
    if colour is None:
        return _cell(text(words), align, **attributes)
    return _cell(text(words, colour=ink_on(colour)), align, bgcolor=colour, **attributes)


def title(box: Box) -> str:
    return f"{box.path}: {box.kind}" if box.path else box.kind


def is_wide(value: Value) -> bool:
    """Whether its gradient goes below its numbers, not beside them."""
    return not is_small(value.array) or math.prod(value.shape[-1:]) > 4


def of_card(card: Card, scale: Scale) -> str:
    if card.is_middle:
        return _table([[_cell(text(f"… {len(card.values):,} nodes left out …", 13, MUTED, SANS))]], padding=8)
    return _of_module(card.module, card.values, scale) if card.module else _of_value(card.values[0], scale)


def _of_value(value: Value, scale: Scale) -> str:
    what = value.op.name if value.op else value.kind
    tag = f"{'' if f'= {what}(' in value.definition else f'{what} · '}{value.shape or 'scalar'}"
    rows = [_cell(_table([[_code(value.definition, 13, bold=True), _cell(width=10), _cell(_remark(tag), "RIGHT")]]))]
    if value.line:
        rows.append(_code(value.line[: LINE - 1] + "…" * (len(value.line) >= LINE), 9, colour=MUTED))

    blocks = [_block([_remark("value")], value.data, scale, is_gradient=False)]
    if value.gradient is None:
        if value.kind != "data":
            blocks.append([_cell(_remark("grad"), "RIGHT"), _chip("not kept" if value.contributions else "none", None)])
    else:
        names = [value.gradient_name, *[f"= {value.alias}"] * bool(value.alias)]
        caption = [text(name, bold=True) for name in (names if len(names[0]) <= 8 else ["grad"])]
        blocks.append(_block(caption, value.gradient, scale, is_gradient=True))
    if not is_wide(value) and len(blocks) == 2:
        blocks = [[*blocks[0], _cell(width=6), *blocks[1]]]
    return _table([[row] for row in [*rows, _cell(_table(blocks, spacing=2))]], padding=1)


def _block(caption: list[str], array: Array, scale: Scale, is_gradient: bool) -> list[str]:
    """A caption, and beside it the numbers or their summary."""

    def colour(size: float) -> str | None:
        return scale.colour(size) if is_gradient or not math.isfinite(size) else None

    if array is None or not is_small(array):
        (first, *rest), factor = summary(array), ""
        fill = None if array is None else colour(size_of(array))
        cells = [[_chip(line, fill, width=7 * len(line))] for line in (first, ", ".join(rest)) if line]
    else:
        texts, factor = table(array)
        width = round(6.7 * max(2, *(len(entry) for row in texts for entry in row))) + 6
        align = "RIGHT" if array.size > 1 else "CENTER"
        cells = [
            [_chip(entry, colour(abs(x)), align, width=width) for entry, x in zip(*row, strict=True)]
            for row in zip(texts, as_matrix(array), strict=True)
        ]
    caption = [*caption, text(factor, 10, bold=True)] if factor else caption
    return [_cell(_lines(caption, "RIGHT"), "RIGHT", cellpadding=2), _cell(_table(cells, padding=1))]


def _of_module(module: Box, values: list[Value], scale: Scale) -> str:
    """One row: the largest gradient of its result, and of each parameter."""
    parameters = [value for value in reversed(values) if value.kind == "parameter"]
    cells = [_cell(text(title(module), 12, INK, SANS, bold=True), width=180)]
    for value in [values[0], *parameters][:MOST_CHIPS]:
        if value.gradient is not None:
            name, size = gradient_of(value.name.removeprefix(f"{module.path}.")), size_of(value.gradient)
            cells.append(_chip(f"{name} {f'{size:.1e}' if size > 0 else number(size)}", scale.colour(size), width=120))
    if len(parameters) >= MOST_CHIPS:
        cells.append(_cell(_remark(f"and {len(parameters) - MOST_CHIPS + 1} more")))
    return _table([cells], padding=2, spacing=2)


def of_arrow(steps: list[Step]) -> str:
    step = steps[0]
    if len(steps) > 1:
        badge, lines = f"{step.number}–{steps[-1].number}", [_cell(_remark(f"{len(steps):,} steps"))]
    else:
        is_share = step.target.contributions > 1 and step.target.array.size == 1
        rule = f"{step.rule} → {number(step.outgoing.item())}" if is_share else step.rule
        badge, lines = str(step.number), [_code(rule, 12), *(_cell(_remark(note, NOTE)) for note in step.notes)]
    numeral = _cell(text(badge, 11, "#ffffff", SANS, bold=True), "CENTER", bgcolor=INK, width=18, cellpadding=2)
    rows = [[_cell() if k else numeral, _cell(width=3), line] for k, line in enumerate(lines)]
    # Graphviz shifts a label as it bends the arrow, after the boxes are fixed. Leave it room.
    slack = [_cell(width=24)] if step.source.boxes else []
    return _table([[_cell(width=2), _cell(_table(rows, padding=1), bgcolor="white"), *slack]], spacing=4)


def legend(diagram: Diagram, scale: Scale) -> str:
    name = diagram.values[0].name
    name = name if len(name) <= 20 else f"{name[:19]}…"
    heading = [
        _cell(text(f"Backward pass of {name}", 16, INK, SANS, bold=True)),
        _cell(_remark(f"dx means ∂{name}/∂x. Follow the arrows in order."), "RIGHT"),
    ]
    keys = []
    for kind, style in STYLES.items():
        outline = {"border": style["penwidth"], "color": style["color"], "style": style["style"].split(",")[1]}
        keys.append(_cell(_remark(kind, INK), "CENTER", bgcolor=style["fillcolor"], cellpadding=4, **outline))
    keys.append(_cell(_remark("gradient size"), "RIGHT", width=90))
    keys.append(_cell(_table([[_chip(power, colour, width=42) for power, colour in scale.ticks()]], padding=3)))
    keys += [_chip(words, colour, width=30) for words, colour in (("0", ZERO), ("inf", INF), ("NaN", NAN))]
    rows = [heading, keys, [_cell(_remark(diagram.notice, NOTE) if diagram.notice else "")]]
    return _table([[_cell(_table([row], spacing=4))] for row in rows])
