"""`explain`, and the `BackwardPass` that it returns."""

import html
import os
from functools import cached_property
from pathlib import Path

import numpy as np

from autograd.engine import errors
from autograd.engine.inputs import as_gradient
from autograd.engine.interpreters import is_running
from autograd.engine.modes import run_with
from autograd.program.tracer import Tracer
from autograd.tensor import ORDINARY, Tensor, interpreter
from autograd.viz.folding import Diagram
from autograd.viz.names import variables
from autograd.viz.page import as_page
from autograd.viz.picture import Picture
from autograd.viz.record import Step, Value, record
from autograd.viz.text import as_text

FORMATS = ".svg", ".png", ".pdf", ".dot", ".html"


class BackwardPass:
    """One backward pass, to print, to save as a picture or a page, or to show in a notebook."""

    def __init__(self, values: list[Value], steps: list[Step], max_nodes: int) -> None:
        self.values, self.steps, self.max_nodes = values, steps, max_nodes

    @cached_property
    def _picture(self) -> Picture:
        return Picture(Diagram(self.values, self.steps, self.max_nodes))

    def to_dot(self) -> str:
        """The picture, in Graphviz's language."""
        return self._picture.dot()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the picture (.svg, .png, .pdf, .dot) or the step-through page (.html), creating its folder."""
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix not in FORMATS:
            raise ValueError(f"Cannot tell what to save as {path.name!r}. End the name with {', '.join(FORMATS)}.")
        if suffix == ".html":
            contents = as_page(self._picture).encode()
        else:
            contents = self.to_dot().encode() if suffix == ".dot" else self._picture.render(suffix[1:])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
        return path

    def __repr__(self) -> str:
        return as_text(self.values[0], self.steps)

    def _repr_html_(self) -> str:
        # A frame of its own keeps each page's ids, styles and keys apart from the notebook's.
        page, style = html.escape(as_page(self._picture)), "width: 100%; height: 680px; border: 1px solid #ccd"
        return f'<iframe title="Backward pass" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def explain(loss: Tensor, gradient: object = None, *, max_nodes: int = 60) -> BackwardPass:
    """Record the backward pass from `loss`, changing no `.grad`. A picture of over `max_nodes` is folded.

    >>> w = Tensor(3.0, requires_grad=True)
    >>> explain(np.sin(w)).steps
    [<step 1: dw = dloss * cos(w)>]
    """
    if not isinstance(loss, Tensor):
        raise TypeError(f"explain needs the loss as a Tensor, not {type(loss).__name__}. Leave out .item() and .data.")
    if not isinstance(max_nodes, int | np.integer) or max_nodes < 3:
        raise ValueError(f"max_nodes must be a whole number of at least 3, not {max_nodes!r}.")
    if is_running(Tracer):
        raise RuntimeError("explain can't look inside jit, which keeps no graph. Call the function without jit.")
    array = loss.storage.read()
    if loss.node is None:
        raise errors.nothing_to_differentiate()
    if gradient is None and array.size != 1:
        raise ValueError(
            f"explain needs a scalar, but this Tensor has shape {array.shape}. Reduce it first, as in "
            "explain(t.sum()), or pass a gradient of that shape."
        )
    seed = np.ones_like(array) if gradient is None else as_gradient(gradient, loss, "explain(t, gradient)")
    return BackwardPass(*run_with(interpreter, ORDINARY, record, loss.node, array, seed, variables()), max_nodes)
