"""Calling Graphviz: the one that pygraphviz brings, which is recent, or else the `dot` on the PATH."""

import re
import shutil
from typing import NamedTuple


def render(source: str, format: str) -> bytes:
    try:
        import pygraphviz
    except ImportError:
        if shutil.which("dot"):
            import graphviz

            return graphviz.pipe("dot", format, source.encode())
        raise ImportError(
            'Drawing needs Graphviz: run pip install ".[viz]" in the clone, or put `dot` on the PATH. '
            "Printing, to_dot() and saving a .dot file work without it."
        ) from None
    return pygraphviz.AGraph(string=source).draw(format=format, prog="dot")


class Measures(NamedTuple):
    """In inches. `along` is the way that the arrows go."""

    along: float
    across: float
    places: dict[str, float]  # how far along each card is


def measure(source: str, is_down: bool) -> Measures:
    text = render(source, "plain").decode()
    width, height = map(float, text.split()[2:4])
    found = re.findall(r"^node (card\d+) (\S+) (\S+)", text, re.MULTILINE)
    places = {name: -float(y) if is_down else float(x) for name, x, y in found}
    return Measures(height, width, places) if is_down else Measures(width, height, places)
