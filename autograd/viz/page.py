"""The step-through page: the picture, the steps as JSON, and the script that plays them, in one file."""

import html
import json
import math
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from autograd.graph import Array
from autograd.viz.colours import ink_on
from autograd.viz.folding import excerpt
from autograd.viz.numerals import as_matrix, is_small, size_of, summary, table
from autograd.viz.picture import Picture
from autograd.viz.record import Step, Value

HEAT_MAP = 12, 16  # the most rows and columns


def as_page(picture: Picture) -> str:
    svg = picture.render("svg").decode()
    assets = files("autograd.viz")
    return Template(assets.joinpath("page.html").read_text("utf-8")).substitute(
        title=html.escape(f"Backward pass of {picture.diagram.values[0].name}"),
        style=assets.joinpath("page.css").read_text("utf-8"),
        script=assets.joinpath("page.js").read_text("utf-8"),
        picture=svg[svg.index("<svg") :],
        record=json.dumps(_Frames(picture).all(), separators=(",", ":")).replace("<", "\\u003c"),
    )


class _Frames:
    """What the page shows at each step. An array that several steps show is stored once."""

    def __init__(self, picture: Picture) -> None:
        self.picture = picture
        self.arrow_of = {step: f"arrow{k}" for k, (*_, steps) in enumerate(picture.arrows) for step in steps}
        self.maps: dict[str, int] = {}
        self.totals: dict[Value, tuple[int, Any]] = {}

    def all(self) -> dict:
        diagram = self.picture.diagram
        root = diagram.values[0]
        start = {
            "number": 0,
            "cards": [self._card(root)],
            "forward": root.definition,
            "line": root.line,
            "remark": f"The pass starts from the gradient of {root.name} itself. Press → for the first step.",
            "incoming": [self._array(root.gradient_name, root.gradient, True)],
        }
        frames = [{"remark": x} if isinstance(x, str) else self._step(x) for x in excerpt(diagram.steps)]
        reached = {self._card(step.target): step.number for step in reversed(diagram.steps)}
        reached |= {arrow: step.number for step, arrow in reversed(self.arrow_of.items())}
        maps = [json.loads(text) for text in self.maps]
        return {"frames": [start, *frames], "count": len(diagram.steps), "reached": reached, "maps": maps}

    def _card(self, value: Value) -> str:
        return self.picture.ids[self.picture.diagram.card_of[value]]

    def _step(self, step: Step) -> dict:
        source, target, sent = step.source, step.target, step.outgoing
        read = dict.fromkeys(x for x in (source, *source.inputs.values()) if x.name in step.formula.names)
        name = target.gradient_name
        outgoing = [self._array(name, sent, True)]
        if target.contributions > 1:
            outgoing = [self._array(f"added to {name}", sent, True)]
            count, total = self.totals.pop(target, (0, 0))
            if step.received == target.contributions:
                outgoing.append(self._array(f"{name}, complete", target.gradient, True))
            elif count + 1 == step.received and sent is not None:  # no contribution was left out
                with np.errstate(all="ignore"):
                    self.totals[target] = step.received, np.asarray(total + sent)
                outgoing.append(self._array(f"{name} so far", self.totals[target][1], True))
        return {
            "number": step.number,
            "cards": [self._card(source), self._card(target)],
            "arrow": self.arrow_of.get(step),
            "forward": source.definition,
            "line": source.line,
            "rule": step.rule,
            "notes": step.notes,
            "incoming": [self._array(source.gradient_label, step.incoming, True)],
            "operands": [self._array(x.name, x.data) for x in read],
            "outgoing": outgoing,
        }

    def _array(self, name: str, array: Array, is_gradient: bool = False) -> tuple[str, int]:
        shown: dict = {"shape": "" if array is None else str(array.shape or "scalar")}
        if array is not None and is_small(array):
            shown["texts"], shown["remark"] = table(array)
        else:
            shown["remark"] = ", ".join(summary(array))
        if array is not None and array.size:
            sizes = _shrunk(np.abs(as_matrix(array)), is_gradient)
            largest = size_of(sizes[np.isfinite(sizes)]) or 1
            shown["fills"] = [[self._fill(size, largest, is_gradient) for size in row] for row in sizes]
            if "texts" in shown:
                shown["inks"] = [[ink_on(fill) for fill in row] for row in shown["fills"]]
        return name, self.maps.setdefault(json.dumps(shown), len(self.maps))

    def _fill(self, size: float, largest: float, is_gradient: bool) -> str:
        if is_gradient or not math.isfinite(size):
            return self.picture.scale.colour(size)
        return "#" + f"{round(252 - 70 * (size / largest)):02x}" * 3


def _shrunk(sizes: np.ndarray, is_gradient: bool) -> np.ndarray:
    """A sample of a value. Of a gradient, the largest of each block, so that a lone NaN or spike still shows."""
    for axis, most in enumerate(HEAT_MAP):
        if sizes.shape[axis] > most:
            starts = np.arange(most) * sizes.shape[axis] // most
            sizes = np.maximum.reduceat(sizes, starts, axis) if is_gradient else sizes.take(starts, axis)
    return sizes
