"""`explain`, and the `BackwardPass` that it returns."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from autograd.engine import errors
from autograd.engine.blocks import Block
from autograd.engine.inputs import as_gradient
from autograd.engine.interpreters import is_running
from autograd.engine.modes import run_with
from autograd.program.tracer import Tracer
from autograd.tensor import ORDINARY, Tensor, interpreter
from autograd.viz.diagram import Diagram
from autograd.viz.drawing import render
from autograd.viz.labels import Labels
from autograd.viz.marking import Marks
from autograd.viz.names import Box, variables
from autograd.viz.page import write
from autograd.viz.passes import Pass
from autograd.viz.picture import Picture
from autograd.viz.record import record
from autograd.viz.stepping import as_page
from autograd.viz.text import as_text

FORMATS = ".svg", ".png", ".pdf", ".dot", ".html"
Opened = bool | str | Block | Iterable[str | Block]


class BackwardPass:
    """One backward pass, to print, to save as a picture or a page, or to check your own against."""

    def __init__(self, whole: Pass, max_nodes: int, opened: set[Box]) -> None:
        self.values, self.steps, self.max_nodes = whole.values, whole.steps, max_nodes
        self._whole, self._opened = whole, opened
        self._pictures: dict[str, Picture] = {}

    @cached_property
    def _diagram(self) -> Diagram:
        return Diagram(self._whole, self.max_nodes, self._opened)

    def check(self, variables: Mapping[str, object]) -> Marks:
        """Mark gradients that were worked out by hand. Pass `locals()`: `dW` is taken as the gradient of `W`."""
        return Marks(self._whole, variables)

    def to_dot(self, *, direction: str = "down", step: int | None = None, blank: bool = False) -> str:
        """The picture, in Graphviz's language."""
        return self._dot(direction, step, blank)

    def _dot(self, direction: str, step: int | None, blank: bool, **attributes: str) -> str:
        self._check_options(direction, step)
        if direction not in self._pictures:
            picture = Picture(self._diagram, direction, self._diagram.scale())
            with contextlib.suppress(ImportError):  # the source can be written with no Graphviz to measure it
                picture.reshape(may_cut=True)
            self._pictures[direction] = picture
        picture = self._pictures[direction]
        return picture.dot(Labels(self._diagram, picture.scale, step, bool(blank)), **attributes)

    def _check_options(self, direction: str, step: int | None) -> None:
        if direction not in ("down", "right"):
            raise ValueError(f'direction must be "down" or "right", not {direction!r}.')
        if step is not None and (
            type(step) is bool or not isinstance(step, int | np.integer) or not 0 <= step <= len(self.steps)
        ):
            raise ValueError(f"step must be a whole number from 0 to {len(self.steps)}, not {step!r}.")

    def save(
        self, path: str | os.PathLike[str], *, direction: str = "down", step: int | None = None, blank: bool = False
    ) -> Path:
        """Write the picture (.svg, .png, .pdf, .dot) or the step-through page (.html), creating its folder.

        `step` shows the pass as it is after that step. `blank` leaves the gradients and the rules to be filled in.
        """
        suffix = Path(path).suffix.lower()
        if suffix not in FORMATS:
            raise ValueError(
                f"Cannot tell what to save as {Path(path).name!r}. End the name with {', '.join(FORMATS)}."
            )
        if suffix == ".html":
            self._check_options(direction, step)
            if blank:
                raise ValueError("A worksheet is a picture: end its name with .pdf, .png or .svg.")
            return as_page(self._diagram, direction, step and int(step)).save(path)
        source = self._dot(direction, step, blank, **{"dpi": "144", "size": "110,110"} if suffix == ".png" else {})
        return write(path, source.encode() if suffix == ".dot" else render(source, suffix[1:]))

    def __repr__(self) -> str:
        return as_text(self._whole)

    def _repr_html_(self) -> str:
        return as_page(self._diagram)._repr_html_()


def explain(loss: Tensor, gradient: object = None, *, max_nodes: int = 60, opened: Opened = False) -> BackwardPass:
    """Record the backward pass from `loss`, changing no `.grad`. A picture of over `max_nodes` is folded.

    A layer is one card, unless `opened` is True, or names it or a module round it.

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
    whole = Pass(*run_with(interpreter, ORDINARY, record, loss.node, array, seed, variables()))
    return BackwardPass(whole, max_nodes, _boxes_of(opened, {value.boxes for value in whole.values}))


def _boxes_of(opened: Opened, nests: set[tuple[Box, ...]]) -> set[Box]:
    """Those that are asked for, with the boxes inside them and round them."""
    if isinstance(opened, bool):
        return {box for nest in nests for box in nest if opened}
    found: set[Box] = set()
    for wanted in [opened] if isinstance(opened, str | Block) else opened:
        matches = [nest for nest in nests if any(wanted == box.path or id(wanted) == box.block for box in nest)]
        if not matches:
            paths = sorted({box.path for nest in nests for box in nest})
            raise ValueError(
                f"opened: {wanted!r} is not a module of this pass. Those include {', '.join(paths[:8]) or 'none'}."
            )
        found.update(*matches)
    return found
