"""Graphviz's tables. All text goes through `text`, so a name stays text."""

import html
import math
import textwrap
from collections.abc import Iterable
from typing import Any

from autograd.viz.colours import INK, MUTED

SANS, MONO = "Helvetica", "DejaVu Sans Mono,Menlo,Consolas,monospace"
LINE = 60  # characters
SLACK = 40  # columns


def _wrapped(words: str, face: str) -> list[str]:
    return textwrap.wrap(words, LINE if face == MONO else 2 * LINE, max_lines=6, placeholder=" …") or [" "]


def text(words: str, size: float = 11, colour: str = INK, face: str = MONO, bold: bool = False) -> str:
    # Graphviz reads backslashes even here, and its older versions stumble over a bracket.
    escaped = [html.escape(line).replace("\\", "\\\\").replace("]", "&#93;") for line in _wrapped(words, face)]
    body = escaped[0] if len(escaped) == 1 else lines(escaped)
    return f'<FONT FACE="{face}" POINT-SIZE="{size}" COLOR="{colour}">{f"<B>{body}</B>" if bold else body}</FONT>'


def roomy(words: str, size: float, instead: str | None = None, face: str = MONO, **style: Any) -> str:
    """A cell with room for its words in a browser too, which sets them wider. It may say less `instead`."""
    wrapped = _wrapped(words, face)
    width, height = (0.61 if face == MONO else 0.58) * size * max(map(len, wrapped)), 1.3 * size * len(wrapped) + 2
    shown = text(words if instead is None else instead, size, face=face, **style)
    return cell(shown, width=math.ceil(width) + 3, height=math.ceil(height))


def remark(words: str, colour: str = MUTED) -> str:
    return text(words, 11, colour, SANS)


def lines(each: Iterable[str], align: str = "LEFT") -> str:
    return "".join(f'{line}<BR ALIGN="{align}"/>' for line in each)


def _listed(attributes: dict[str, object]) -> str:
    return "".join(f' {key.upper()}="{x}"' for key, x in attributes.items() if x is not None)


def cell(content: str = "", align: str = "LEFT", **attributes: object) -> str:
    return f'<TD ALIGN="{align}"{_listed(attributes)}>{content}</TD>'


def table(rows: Iterable[Iterable[str]], padding: int = 0, spacing: int = 0, **attributes: object) -> str:
    body = "".join(f"<TR>{''.join(row)}</TR>" for row in rows)
    return f'<TABLE BORDER="0" CELLPADDING="{padding}" CELLSPACING="{spacing}"{_listed(attributes)}>{body}</TABLE>'


def packed(left: list[str], right: Iterable[str] = (), **options: Any) -> str:
    """One cell that holds a row of them, pushed to its ends. Graphviz shares spare room evenly among columns."""
    return cell(table([[*left, cell(colspan=SLACK), *right]], **options))


def chip(words: str, colour: str | None, align: str = "CENTER", **attributes: object) -> str:
    return cell(text(words), align, bgcolor=colour, **attributes)
