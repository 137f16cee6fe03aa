"""One moment of training, boiled down to what the page draws."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from autograd import Operation
from nn.diagnosis.structure import Layer, Structure, by_unit, is_product
from nn.layers.activations import Array
from nn.layers.basic import Dropout
from nn.layers.module import Module

if TYPE_CHECKING:
    from nn.watching.fits import Fit

BINS, MOST_BINNED = 21, 2048
MOST_USES = 100  # of one layer, on the chart
MOST_UNITS, MOST_INPUTS, MOST_DRAWN_LAYERS = 12, 16, 8


def size(x: np.ndarray) -> float:
    """The root mean square."""
    squares = np.vdot(x, x).real
    if not 1e-30 < squares < math.inf and x.dtype != np.float64 and x.any():  # it left float32's range
        squares = np.sum(np.square(abs(x), dtype=float))
    return math.sqrt(squares / max(x.size, 1))


def histogram(arrays: list[np.ndarray], is_centred: bool) -> dict:
    stride = sum(x.size for x in arrays) // MOST_BINNED
    while stride > 1 and math.gcd(stride, arrays[0].shape[-1] if arrays[0].ndim else 1) > 1:  # or it would skip units
        stride += 1
    numbers = np.concatenate([x.reshape(-1)[:: stride or 1] for x in arrays]).real.astype(float)
    finite = numbers[np.isfinite(numbers)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    low, high = (-max(-low, high), max(-low, high)) if is_centred else (low, high)
    places = (finite / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else np.full(finite.size, 0.5)
    counts = np.bincount(np.minimum((places * BINS).astype(int), BINS - 1), minlength=BINS)
    return {"low": low, "high": high, "counts": counts, "lost": 1 - finite.size / max(numbers.size, 1)}


def activations(seen: Structure) -> dict[Layer, Operation]:
    """What each layer hands on: its output, after any bias, norm and activation function."""
    found = {layer: layer.step for layer in seen.layers}
    for step in seen.graph.operations:
        feeding, is_bend = seen.feeding[step], step.op.elementwise and len(step.args) == 1
        for layer in feeding if len(feeding) == 1 or is_bend else ():  # two may meet first, as in tanh(x @ U + h @ W)
            is_inside = layer in seen.hidden or step.number <= seen.model_steps[-1].number
            is_own = len(feeding) == 1 or found[layer] is layer.step
            fits = type(step.out) is np.ndarray and step.out.shape == layer.step.out.shape
            if is_inside and is_own and fits and not isinstance(seen.module(step), Dropout):
                found[layer] = step
    return found


def chain(seen: Structure) -> list[Layer]:
    """The layers, if they are few and each is a matrix that takes the units of the one before."""
    layers, before = seen.layers, None
    for layer in layers:
        if not (is_product(layer.step) and layer.weights.ndim in (1, 2) and layer.step.out.ndim <= 2):
            return []
        inputs = _matrix(layer, layer.weights).shape[1]
        fits = inputs == len(_matrix(before, before.weights)) if before else inputs <= MOST_INPUTS
        if not fits or layer.sources != {before} - {None}:
            return []
        before = layer
    return layers if len({layer.name for layer in layers}) == len(layers) <= MOST_DRAWN_LAYERS else []


def _matrix(layer: Layer, weights: np.ndarray) -> np.ndarray:
    """With a row for each unit."""
    return by_unit(weights, layer.axes()[1]).real


def _corner(matrix: np.ndarray) -> np.ndarray:
    """The part that is drawn, as a copy, so that the rest can be freed."""
    return matrix.real[:MOST_UNITS, :MOST_INPUTS].copy()


class Frame:
    def __init__(
        self, step: int, loss: float, seen: Structure, gradients: dict[Operation, Array], fit: Fit | None
    ) -> None:
        self.step, self.loss, self.layers_at = step, loss, step
        self.updates: dict[str, float] = {}  # by parameter: the size of its next change, over its own
        uses = defaultdict(list)
        for layer, handed_on in activations(seen).items():
            uses[layer.name].append((handed_on.out, gradients.get(layer.step)))
        for step_ in seen.model_steps if not uses else ():  # a model with no matrix in it, such as a * x + b
            for name in filter(None, map(seen.weight_names.get, step_.parents.values())):
                uses[name].append((step_.out, gradients.get(step_)))
        self.layers = {name: _summary(each) for name, each in uses.items()}
        self.network = [_drawn(layer, gradients) for layer in chain(seen)]
        self.maps = fit and fit.maps(seen)

    def at_the_end(self, steps: int, model: Module, fit: Fit | None) -> Frame:
        """With the weights as they are now. What only a backward pass can show stays as it was."""
        frame, named = copy.copy(self), dict(model.named_parameters())
        frame.step, frame.loss, frame.maps, frame.network = steps, math.nan, fit and fit.maps(), []
        for drawn in self.network:
            weights = named[drawn["name"]].numpy() if drawn["is_plain"] and drawn["name"] in named else None
            now = {} if weights is None else {"weights": _corner(by_unit(weights, drawn["axis"]))}
            frame.network.append(drawn | now)
        return frame


def _summary(uses: list[tuple[Array, Array]]) -> dict:
    outputs = [np.asarray(out) for out, _ in uses]
    gradients = [np.zeros(1) if g is None else np.asarray(g) for _, g in uses]
    return {
        "activations": histogram(outputs, is_centred=False),
        "gradients": histogram(gradients, is_centred=True),
        "uses": len(uses),
        "sizes": [size(gradients[k]) for k in np.linspace(0, len(uses) - 1, min(len(uses), MOST_USES), dtype=int)],
    }


def _drawn(layer: Layer, gradients: dict[Operation, Array]) -> dict:
    made_by = layer.step.parents[layer.position]
    weights, gradient = _matrix(layer, layer.weights), _matrix(layer, gradients.get(made_by, 0 * layer.weights))
    return {
        "name": layer.name,
        "units": len(weights),
        "weights": _corner(weights),
        "gradient": _corner(gradient),
        "axis": layer.axes()[1],
        "is_plain": not made_by.parents,  # it is the parameter itself, and not its transpose
    }
