"""A model's layers, as a recorded graph shows them. So `x @ self.W` counts as much as an `nn.Linear`."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from autograd import Graph, Operation
from nn.layers.activations import Array
from nn.layers.basic import dense_op
from nn.layers.images import conv_op
from nn.layers.module import Module

STAIRCASES = np.sign, np.floor, np.ceil, np.rint, np.round, np.trunc, np.heaviside  # their slope is 0 everywhere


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

    @property
    def weights(self) -> np.ndarray:
        return self.step.args[self.position]

    @property
    def inputs(self) -> np.ndarray:
        """What a product multiplies the weights by."""
        return self.step.args[1 - self.position]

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


class Structure:
    def __init__(self, model: Module, graph: Graph, weight_names: dict[Operation, str] | None = None) -> None:
        """Give `weight_names` if the model's parameters may have been replaced since the graph was recorded."""
        self.model, self.graph = model, graph
        members = list(model.named_members())
        self.paths = {id(model): "", **{id(x): path for path, x in members if isinstance(x, Module)}}
        self.weight_names = weight_names or {
            step: path for path, x in members if (step := graph.find(x)) and not step.op.rules
        }
        steps = [step for step in graph.operations if step.parents]
        inside = [step for step in steps if any(id(block) in self.paths for block in step.blocks)]
        if not inside:  # as after model.forward(x), which leaves no mark
            uses = [step.number for step in steps if not self.weight_names.keys().isdisjoint(step.parents.values())]
            inside = [step for step in steps if step.number <= max(uses, default=-1)]
        self.model_steps = inside
        self.layers: list[Layer] = []
        self.feeding: dict[Operation, set[Layer]] = {}  # the nearest layers at or behind each step
        self._find_layers()
        self.hidden = {source for layer in self.layers for source in layer.sources}

    def _find_layers(self) -> None:
        names, inside = dict(self.weight_names), set(self.model_steps)
        for step in self.graph.operations:  # a loop over time may run some steps outside the model
            sources = set().union(*(self.feeding[parent] for parent in step.parents.values()))
            weights = {i: names[parent] for i, parent in step.parents.items() if parent in names and i < 2}
            if weights and step in inside and step.out.size and (is_product(step) or is_lookup(step)):
                self.layers.append(Layer(step, weights[max(weights)], max(weights), sources))
                sources = {self.layers[-1]}
            elif not sources and (step.op.elementwise or step.op.moves):  # W.T and W * mask are still W
                for i in weights:
                    if step.args[i].size == step.out.size:
                        names[step] = weights[i]
            self.feeding[step] = sources

    def reached(self) -> set[str]:
        """The names of the parameters that the result has a slope for."""
        found = set(self.graph.operations[-1:])
        for step in reversed(self.graph.operations):
            if step in found and step.op.like not in STAIRCASES:
                found.update(step.parents.values())
        return {name for step, name in self.weight_names.items() if step in found}

    def module(self, step: Operation) -> Array:
        """The innermost of the model's modules that was running at this step."""
        return next((block for block in reversed(step.blocks) if id(block) in self.paths), self.model)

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
            if value.ndim == 1 and any(layer.weights.ndim == 2 for layer in feeding):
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
