"""A forward and a backward pass that leave no trace, kept for `diagnose` to read.

Layers are found in the recorded graph, so `x @ self.W` counts as much as an `nn.Linear`.
"""

from __future__ import annotations

import contextlib
import copy
import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from autograd import Graph, Operation, Tensor, no_grad, vjp
from nn.layers.activations import Array
from nn.layers.basic import dense_op
from nn.layers.images import conv_op
from nn.layers.module import Module
from nn.training.data import Loss, Rows, Table, as_rows, check_labels


def is_product(step: Operation) -> bool:
    return step.op in (dense_op, conv_op) or step.op.like in (np.matmul, np.dot, np.einsum)


def is_lookup(step: Operation) -> bool:
    """As an Embedding does. It uses weights too, but shows no units."""
    return step.op.like is operator.getitem and any(isinstance(part, np.ndarray) for part in step.args[1:])


@dataclass(eq=False)
class Layer:
    """A use of weights: a product or a look-up."""

    step: Operation
    name: str  # of the weights
    position: int  # of the weights among the step's arguments
    sources: set[Layer]  # the layers that feed it, with no other between
    gradient: Array = None  # at its output, when the last layers send back random numbers of size 1

    def bias(self) -> Array:
        """The bias, if the same op adds it, and otherwise 0."""
        return self.step.args[2] if self.step.op in (dense_op, conv_op) else 0

    def axes(self) -> tuple[int, int, int]:
        """Where the input has its features, and where the weights and the output have their units."""
        if self.step.op is conv_op:
            return 1, 0, 1
        if self.step.op.like is np.einsum:  # einsum's and tensordot's product, whose axes are labelled
            left, right, kept = (self.step.kwargs[key] for key in ("left", "right", "kept"))
            x, weights = (left, right) if self.position else (right, left)
            features, units = [i for i in x if i not in kept], [i for i in weights if i not in x]
            if features and units:
                return x.index(features[-1]), weights.index(units[-1]), kept.index(units[-1])
        if self.position or is_lookup(self.step):
            return -1, -1, -1
        return -2, -2, -2 if self.step.out.ndim > 1 else -1


class Inspection:
    """The graph of `loss(model(X), y)`, its layers, and the gradient that reaches each."""

    def __init__(self, model: Module, X: Table, y: Table, loss: Loss) -> None:
        with _scratch_attributes(model):
            X, y = as_rows(model, X, y)
            rows = _sample(X)
            check_labels(model, loss, X, y, len(rows), "data")
            self.y = y[rows]
            self.output, value = _record(model, X[rows], self.y, loss)
            self.graph = Graph(value)
            self.weight_names = {self.graph.find(p): path for path, p in model.named_parameters()}
            self.paths = {id(module): path for path, module in model.named_modules()}
            self.is_part_frozen = not all(p.requires_grad for p in model.parameters())
            self.guess = _blind_guess(self.output, self.y, loss)
        self.loss = value.item()
        # What looks like a fault in a network that does its job, such as saturation in a trained XOR, is not one.
        self.has_learned = 0 <= self.loss < 0.6 * self.guess
        self.model_steps = [step for step in self.graph.operations if step.parents and self.module(step) is not None]
        self.layers: list[Layer] = []
        self.feeding: dict[Operation, set[Layer]] = {}  # the nearest layers at or behind each step
        self._find_layers()
        self.hidden = {source for layer in self.layers for source in layer.sources}
        self._send_gradients()

    def _find_layers(self) -> None:
        names = dict(self.weight_names)
        for step in self.model_steps:
            sources = set().union(*(self.feeding.get(parent, ()) for parent in step.parents.values()))
            weights = {i: names[parent] for i, parent in step.parents.items() if parent in names and i < 2}
            if weights and (is_product(step) or is_lookup(step)):
                self.layers.append(Layer(step, weights[max(weights)], max(weights), sources))
                sources = {self.layers[-1]}
            elif not sources and (step.op.elementwise or step.op.moves):  # W.T and W * mask are still W
                for i in weights:
                    if step.args[i].size == step.out.size:
                        names[step] = weights[i]
            self.feeding[step] = sources

    def _send_gradients(self) -> None:
        """The loss's own gradient would not do: it shrinks with learning, and is 0 behind a saturated output."""
        rng = np.random.default_rng(0)
        noise = {layer: rng.standard_normal(layer.step.out.shape).astype(layer.step.out.dtype) for layer in self.layers}
        found = self.graph.gradients({layer.step: g for layer, g in noise.items() if layer not in self.hidden})
        for layer in self.layers:
            layer.gradient = found.get(layer.step, 0 * noise[layer])

    def module(self, step: Operation) -> Array:
        """The innermost of the model's modules that was running at this step, or None."""
        return next((block for block in reversed(step.blocks) if id(block) in self.paths), None)

    def place(self, step: Operation) -> str:
        """The path of the module that ran `step` or, for a bare function, the name of the weights that feed it."""
        module = self.module(step)
        feeding = max(self.feeding[step], key=lambda layer: layer.step.number, default=None)
        return feeding.name if feeding and module.parameters() else self.paths[id(module)]

    def units(self, values: Iterable[tuple[Operation, np.ndarray]]) -> list[tuple[Operation, np.ndarray]]:
        """Each step's values with a row for each unit, or each channel of an image.

        Steps that the same weights feed, as in a loop over time, are the same units and are joined.
        """
        groups: dict[tuple, tuple[Operation, list[np.ndarray]]] = {}
        for step, value in values:
            feeding = self.feeding[step]
            if value.ndim == 1 and any(layer.step.args[layer.position].ndim == 2 for layer in feeding):
                value = value[None]  # one sample's units, not one unit's samples
            axes = [layer.axes()[2] for layer in feeding if layer.step.out.shape == value.shape]
            table = by_unit(value, min(axes, default=1 if value.ndim == 4 else -1))
            key = frozenset(layer.name for layer in feeding), self.place(step), step.op, len(table)
            groups.setdefault(key, (step, []))[1].append(table)
        return [(step, np.hstack(tables)) for step, tables in groups.values()]


def by_unit(array: np.ndarray, axis: int) -> np.ndarray:
    if array.ndim < 2:
        return array.reshape(1, -1)
    return np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)


@contextlib.contextmanager
def _scratch_attributes(model: Module) -> Iterator[None]:
    """Let the modules work on copies of all but their weights: running statistics, generators, caches.

    A copy of the whole model would not do, since a function that it holds may point back at the original.
    """
    modules = [module for _, module in model.named_modules()]
    originals = [vars(module) for module in modules]
    copies = copy.deepcopy(originals, {id(x): x for x in [*modules, *model.parameters()]})
    try:
        for module, attributes in zip(modules, copies, strict=True):
            module.__dict__ = attributes
        yield
    finally:
        for module, attributes in zip(modules, originals, strict=True):
            module.__dict__ = attributes


def _sample(X: Rows) -> np.ndarray:
    """The same rows each time, and few enough to keep the graph small."""
    count = min(len(X), int(np.clip(200_000 // X.array[0].size, 64, 1024)))
    return np.sort(np.random.default_rng(0).choice(len(X), count, replace=False))


def _record(model: Module, X: np.ndarray, y: np.ndarray, loss: Loss) -> tuple[Array, Tensor]:
    output: Array = None
    value: object = None

    def run() -> float:
        nonlocal output, value
        output = model(X)
        value = loss(output, y)
        return 0.0

    vjp(run)  # a transform records even under no_grad
    if not isinstance(value, Tensor) or value.is_leaf:
        raise ValueError(
            "The loss depends on no parameter, so nothing can learn. Check that some parameter is not frozen, "
            "and that neither the model nor the loss goes through .data, .numpy() or .detach()."
        )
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
