"""The steps as a table for a terminal."""

import unicodedata

from autograd.graph import Array
from autograd.viz.folding import excerpt, left_out
from autograd.viz.numerals import number, summary
from autograd.viz.passes import Pass
from autograd.viz.values import Step


def as_text(whole: Pass) -> str:
    root, steps = whole.values[0], whole.steps
    rows: list[list[str] | str] = [["step", "through", "rule", "shape", "gradient sent", "notes"]]
    rows.append(["0", "", f"{root.gradient_name} is the seed", str(root.shape), _brief(root.gradient), ""])
    line = ""
    for step in excerpt(steps, whole.must_be_shown):
        if isinstance(step, Step) and step.source.line not in ("", line):
            line = step.source.line
            rows.append(f"      # {line}")
        rows.append(_row(step) if isinstance(step, Step) else left_out(step[0].number, step[-1].number))
    title = f"Backward pass of {root.name} ({_brief(root.data)}), in {len(steps):,} step{'s' * (len(steps) != 1)}"
    return "\n".join([title, *in_columns(rows), *([whole.trouble.message] if whole.trouble else [])])


def in_columns(rows: list[list[str] | str]) -> list[str]:
    """The first row is the heading. A string is a line of its own, and a column with nothing in it is dropped."""
    columns = list(zip(*[row for row in rows if not isinstance(row, str)], strict=True))
    widths = [max(map(_width, column)) if any(column[1:]) else 0 for column in columns]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return [row if isinstance(row, str) else _aligned(row, widths) for row in rows]


def _row(step: Step) -> list[str]:
    notes = "; ".join(step.notes).replace("→", "->")  # Windows' usual encoding has no arrow
    return [str(step.number), step.source.definition, step.rule, str(step.target.shape), _brief(step.outgoing), notes]


def _brief(array: Array) -> str:
    if array is not None and 1 < array.size <= 4:
        return f"[{', '.join(number(x, 4) for x in array.flat)}]"
    return ", ".join(part for part in summary(array) if "mean" not in part and "%" not in part)


def _aligned(row: list[str], widths: list[int]) -> str:
    cells = [text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=True) if width]
    return "  ".join(cells).rstrip()


def _width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two and an accent none."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
