"""One pass, kept for `diagnose` to read. Making it leaves no trace in the model."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable

import numpy as np

from autograd import Graph, Operation, Tensor, no_grad, vjp
from nn.diagnosis.scratch import scratch_attributes
from nn.diagnosis.structure import Structure
from nn.layers.activations import Array
from nn.layers.module import Module
from nn.training.data import Loss, Rows, Table, as_rows, check_labels


class Inspection(Structure):
    """The graph of a loss, its layers, and the gradient that reaches each."""

    def __init__(
        self, model: Module, graph: Graph, loss: float, guess: float, weight_names: dict[Operation, str] | None = None
    ) -> None:
        super().__init__(model, graph, weight_names)
        self.loss, self.guess = loss, guess
        # What looks like a fault in a network that does its job, such as saturation in a trained XOR, is not one.
        self.has_learned = 0 <= loss < 0.6 * guess
        self.is_part_frozen = not all(p.requires_grad for p in model.parameters())
        self.X: Array = None  # the data, if it is known
        self.y: Array = None
        self.output: Array = None  # the model's, if this pass was made on that data
        self._send_gradients()

    def _send_gradients(self) -> None:
        """The loss's own gradient would not do: it shrinks with learning, and is 0 behind a saturated output."""
        rng = np.random.default_rng(0)
        noise = {layer: rng.standard_normal(layer.step.out.shape).astype(layer.step.out.dtype) for layer in self.layers}
        found = self.graph.gradients({layer.step: g for layer, g in noise.items() if layer not in self.hidden})
        for layer in self.layers:
            layer.gradient = found.get(layer.step, 0 * noise[layer])


def inspect(model: Module, X: Table, y: Table, loss: Loss) -> Inspection:
    """Of `loss(model(X), y)`, for a sample of the rows."""
    with scratch_attributes(model):
        X, y = as_rows(model, X, y)
        rows = sample(X)
        check_labels(model, loss, X, y, len(rows), "data")
        output, value = _record(model, X[rows], y[rows], loss)
        seen = Inspection(model, Graph(value), value.item(), _blind_guess(output, y[rows], loss))
    seen.X, seen.y, seen.output = X[rows], y[rows], output
    return seen


def sample(X: Rows) -> np.ndarray:
    """The same rows each time, and few enough to keep the graph small."""
    count = min(len(X), int(np.clip(200_000 // X.array[0].size, 64, 1024)))
    return np.sort(np.random.default_rng(0).choice(len(X), count, replace=False))


def try_out(model: Module, X: np.ndarray) -> Array:
    """The model's output in eval mode, with its graph."""
    with scratch_attributes(model):
        return _recording(lambda: model.eval()(X))


def _recording(function: Callable[[], Array]) -> Array:
    """What the function returns, with its graph even under no_grad."""
    results = []

    def run() -> float:
        results.append(function())
        return 0.0

    vjp(run)  # a transform always records
    return results[0]


def _record(model: Module, X: np.ndarray, y: np.ndarray, loss: Loss) -> tuple[Array, Tensor]:
    output = _recording(lambda: model(X))
    value = _recording(lambda: loss(output, y))
    if not any(p.requires_grad for p in model.parameters()) and (not isinstance(value, Tensor) or value.is_leaf):
        raise ValueError(
            "The loss depends on no parameter, so nothing can learn. Assign the layers to attributes of the model, "
            "and check that some parameter is not frozen."
        )
    value = value if isinstance(value, Tensor) else Tensor(value)
    if value.size != 1:
        raise ValueError(f"The loss must be one number, not shape {value.shape}. Take its mean.")
    return output, value


def _blind_guess(output: Array, y: np.ndarray, loss: Loss) -> float:
    """The least loss among a few predictions that ignore the input. NaN if the loss takes none of them."""
    losses = []
    if isinstance(output, Tensor) and output.ndim:
        constants = [output.numpy().mean(0), 0, y.mean(0) if y.shape == output.shape else 0]
        for constant in constants:
            with no_grad(), contextlib.suppress(ValueError):
                losses.append(loss(Tensor(np.full(output.shape, constant, output.dtype)), y).item())
    return min(filter(math.isfinite, losses), default=math.nan)
