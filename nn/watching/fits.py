"""What a model with one or two inputs makes of a grid that covers its data."""

from __future__ import annotations

import base64

import numpy as np

from autograd import Graph, Tensor
from nn.diagnosis.inspection import sample, try_out
from nn.diagnosis.scratch import scratch_attributes
from nn.diagnosis.structure import Structure, by_unit
from nn.layers.activations import sigmoid, softmax
from nn.layers.module import Module
from nn.training.data import Table, as_rows
from nn.training.losses import mse_op
from nn.watching.frames import MOST_UNITS, activations, chain

SIDE, LINE = 37, 109  # points on the grid, for two inputs and for one
UNIT_STRIDE = 3  # a unit's picture is small
MOST_POINTS, MOST_CURVES = 400, 4


class Fit:
    def __init__(self, model: Module, X: Table, y: Table) -> None:
        with scratch_attributes(model):
            X, y = as_rows(model, X, y)
        rows = sample(X)
        self.model, self.rows, self.y = model, X[rows], y[rows]
        try_out(model, self.rows)  # if the model refuses them, better now than after training
        self.targets = self.y.reshape(len(rows), -1).real
        self.inputs = self.rows[0].size if self.rows.dtype.kind == "f" else 0
        self.problem = "" if self.inputs in (1, 2) else "The fit is drawn only for one or two inputs that are numbers."
        self.is_squared_error = False
        self.has_labels, self.outputs = False, 1
        if self.problem:
            return
        points = self.rows.reshape(len(rows), -1)
        margin = 0.15 * np.where(np.ptp(points, axis=0), np.ptp(points, axis=0), 1) / (3 if self.inputs == 1 else 1)
        self.low, self.high = points.min(0) - margin, points.max(0) + margin
        axes = np.linspace(self.low, self.high, SIDE if self.inputs == 2 else LINE).T
        self.grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, *self.rows.shape[1:]).astype(self.rows.dtype)

    @np.errstate(all="ignore")
    def maps(self, trained: Structure | None = None) -> dict | None:
        """The output on the grid, and each hidden unit's. `trained` is a pass of training, which shows the loss."""
        if self.problem:
            return None
        if trained:
            after = trained.graph.operations[trained.model_steps[-1].number + 1 :] if trained.model_steps else []
            self.is_squared_error = any(
                x.op is mse_op or x.op.like in (np.square, np.power, np.absolute) for x in after
            )
        try:
            output = try_out(self.model, self.grid)
            seen, table = Structure(self.model, Graph(output)), output.numpy().reshape(len(self.grid), -1).real
            handed_on = activations(seen)
            units = [by_unit(handed_on[x].out, x.axes()[2])[:MOST_UNITS] for x in chain(seen)[:-1]]
            return {"output": self._output(table), "units": [*map(self._units, units)]}
        except Exception as error:  # a picture must never stop the training
            self.problem = f"The fit is not drawn, since the model refused a grid of inputs: {error}"
            return None

    def _output(self, table: np.ndarray) -> dict:
        """For one input, curves. For two, a level for each class at each point: the highest wins."""
        y, is_logit = self.targets, table.min() < 0 or table.max() > 1
        are_labels = y.shape[1] == 1 < table.shape[1] or (
            np.isin(y, (0, 1)).all() and (y.shape[1] == 1 or np.all(y.sum(1) == 1))
        )
        if are_labels and is_logit and not self.is_squared_error:
            table = (softmax if table.shape[1] > 1 else sigmoid)(Tensor(table)).numpy()
        self.has_labels, self.outputs = bool(are_labels), table.shape[1]
        if self.inputs == 1:
            return {"curves": table.T[:MOST_CURVES]}
        if are_labels and table.shape[1] > 1:
            best, second = np.sort(table, 1)[:, :-3:-1].T
            return {"classes": _text(table.argmax(1)), "levels": _text(255 * np.clip(best - second, 0, 1))}
        return {"levels": _text(255 * np.clip(self._scaled(table[:, 0]), 0, 1))}

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        """From 0 for the least target to 1 for the greatest."""
        y = self.targets[:, 0]
        return x if self.has_labels else (x - y.min()) / (np.ptp(y) or 1)

    def _units(self, table: np.ndarray) -> list[str]:
        """Each on a scale of its own, with 0 in the middle."""
        grids = table.real.reshape(len(table), *((SIDE, SIDE) if self.inputs == 2 else (1, LINE)))
        return [_text(127.5 + 127.5 * x / (abs(x).max() or 1)) for x in grids[:, ::UNIT_STRIDE, ::UNIT_STRIDE]]

    def record(self) -> dict:
        """The data, for the page."""
        if self.problem:
            return {"problem": self.problem}
        chosen = np.linspace(0, len(self.rows) - 1, min(len(self.rows), MOST_POINTS), dtype=int)
        y = self.targets[chosen]
        labels = (y.argmax(1) if y.shape[1] > 1 else y[:, 0]) if self.has_labels else None
        if self.inputs == 1:
            heights = y if labels is None or self.outputs == 1 else labels[:, None] == np.arange(self.outputs)
            targets = {"heights": heights.T[:MOST_CURVES].astype(float)}
        elif labels is not None and self.outputs > 1:
            targets = {"classes": labels}
        else:
            targets = {"levels": self._scaled(y[:, 0])}
        return {"low": self.low, "high": self.high, "points": self.rows[chosen].reshape(len(y), -1), **targets}


def _text(levels: np.ndarray) -> str:
    return base64.b64encode(np.nan_to_num(levels, nan=127).round().astype(np.uint8).tobytes()).decode()
