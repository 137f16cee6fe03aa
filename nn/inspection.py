"""A forward and a backward pass that leave no trace, kept for `diagnose` to read.

Layers are found in the recorded graph, so `x @ self.W` counts as much as an `nn.Linear`.
"""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import autograd
from autograd import Tensor
from nn.data import Loss, as_rows, check_labels
from nn.module import Module

Node = Any  # a step of the graph: out = op(*args), with `parents` for the arguments that need a gradient

PRODUCTS = {"linear", "matmul", "dot", "contract", "conv2d"}
LOOKUPS = {"gather", "checkpoint"}  # they use weights too, but show no units


@dataclass(eq=False)
class Layer:
    """A use of weights: a product or a look-up."""

    node: Node
    name: str  # of the weights
    position: int  # of the weights among the node's arguments
    sources: set[Layer]  # the layers that feed it, with no other between
    gradient: Any = None  # at its output, when the last layers send back random numbers of size 1

    def bias(self) -> Any:
        """The bias, if the same op adds it, and otherwise 0."""
        return self.node.args[2] if self.node.op.name in ("linear", "conv2d") else 0

    def axes(self) -> tuple[int, int, int]:
        """Where the input has its features, and where the weights and the output have their units."""
        if self.node.op.name == "conv2d":
            return 1, 0, 1
        if self.node.op.name == "contract":  # einsum's and tensordot's product, whose axes are labelled
            left, right, kept = (self.node.kwargs[key] for key in ("left", "right", "kept"))
            x, weights = (left, right) if self.position else (right, left)
            features, units = [i for i in x if i not in kept], [i for i in weights if i not in x]
            if features and units:
                return x.index(features[-1]), weights.index(units[-1]), kept.index(units[-1])
        if self.position:
            return -1, -1, -1
        return -2, -2, -2 if self.node.out.ndim > 1 else -1


class Inspection:
    """The graph of `loss(model(X), y)`, its layers, and the gradient that reaches each."""

    def __init__(self, model: Module, X: Any, y: Any, loss: Loss) -> None:
        with _scratch_attributes(model):
            X, y = as_rows(model, X, y)
            rows = _sample(X)
            check_labels(model, loss, X, y, len(rows), "data")
            self.y = y[rows]
            self.output, self.value = _record(model, X[rows], self.y, loss)
            self.weight_names = {p.node: path for path, p in model.named_parameters() if p.node}
            self.paths = {id(module): path for path, module in model.named_modules()}
            self.is_part_frozen = len(self.weight_names) < len(model.parameters())
            self.guess = _blind_guess(self.output, self.y, loss)
        self.loss: float = self.value.item()
        # What looks like a fault in a network that does its job, such as saturation in a trained XOR, is not one.
        self.has_learned = 0 <= self.loss < 0.6 * self.guess
        self.nodes = steps(self.value.node)
        self.model_nodes = [node for node in self.nodes if self.module(node) is not None]
        self.layers: list[Layer] = []
        self.feeding: dict[Node, set[Layer]] = {}  # the nearest layers at or behind each node
        self._find_layers()
        self.hidden = {source for layer in self.layers for source in layer.sources}
        self._send_gradients()

    def _find_layers(self) -> None:
        names = dict(self.weight_names)
        for node in self.model_nodes:
            sources = set().union(*(self.feeding.get(parent, ()) for _, parent in node.parents))
            weights = {i: names[parent] for i, parent in node.parents if parent in names and i < 2}
            if weights and node.op.name in PRODUCTS | LOOKUPS:
                self.layers.append(Layer(node, weights[max(weights)], max(weights), sources))
                sources = {self.layers[-1]}
            elif not sources and (node.op.elementwise or node.op.moves):  # W.T and W * mask are still W
                for i in weights:
                    if node.args[i].size == node.out.size:
                        names[node] = weights[i]
            self.feeding[node] = sources

    def _send_gradients(self) -> None:
        """The loss's own gradient would not do: it shrinks with learning, and is 0 behind a saturated output."""
        rng = np.random.default_rng(0)
        seeds = [rng.standard_normal(layer.node.out.shape) * (layer not in self.hidden) for layer in self.layers]
        with autograd.no_grad():
            (gradients,) = autograd.vjp(self._replay, [0 * seed for seed in seeds])[1](seeds)
        for layer, gradient in zip(self.layers, gradients, strict=True):
            layer.gradient = gradient

    def _replay(self, probes: list[Tensor]) -> list[Tensor]:
        """The layers' outputs again, each plus a zero whose gradient is therefore the output's."""
        added = {layer.node: probe for layer, probe in zip(self.layers, probes, strict=True)}
        made: dict[Node, Any] = {}
        for node in self.nodes:
            op, args = copy.copy(node.op), list(node.args)
            op.forward = lambda *_, known=node.out, **__: known
            for i, parent in node.parents:
                args[i] = made.get(parent, args[i])
            made[node] = (op if op.rules else node.op.forward)(*args, **node.kwargs)  # a checkpoint has none
            if node in added:
                made[node] = made[node] + added[node].astype(node.out.dtype)
        return [made[node] for node in added]

    def module(self, node: Node) -> Any:
        """The innermost of the model's modules that was running when `node` was made, or None."""
        scope = node.scope
        while scope and id(scope[0]()) not in self.paths:
            scope = scope[1]
        return scope and scope[0]()

    def place(self, node: Node) -> str:
        """The path of the module that ran `node` or, for a bare function, the name of the weights that feed it."""
        module = self.module(node)
        feeding = max(self.feeding[node], key=lambda layer: layer.node.time, default=None)
        return feeding.name if feeding and module.parameters() else self.paths[id(module)]

    def units(self, values: Iterable[tuple[Node, np.ndarray]]) -> list[tuple[Node, np.ndarray]]:
        """Each node's values with a row for each unit, or each channel of an image.

        Nodes that the same weights feed, as in a loop over time steps, are the same units and are joined.
        """
        groups: dict[Any, tuple[Node, list[np.ndarray]]] = {}
        for node, value in values:
            feeding = self.feeding[node]
            if value.ndim == 1 and any(layer.node.args[layer.position].ndim == 2 for layer in feeding):
                value = value[None]  # one sample's units, not one unit's samples
            axes = [layer.axes()[2] for layer in feeding if layer.node.out.shape == value.shape]
            table = by_unit(value, min(axes, default=1 if value.ndim == 4 else -1))
            key = frozenset(layer.name for layer in feeding), self.place(node), node.op.name, len(table)
            groups.setdefault(key, (node, []))[1].append(table)
        return [(node, np.hstack(tables)) for node, tables in groups.values()]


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


def _sample(X: np.ndarray) -> np.ndarray:
    """The same rows each time, and few enough to keep the graph small."""
    count = min(len(X), int(np.clip(200_000 // X[0].size, 64, 1024)))
    return np.sort(np.random.default_rng(0).choice(len(X), count, replace=False))


def _record(model: Module, X: np.ndarray, y: np.ndarray, loss: Loss) -> tuple[Any, Tensor]:
    output: Any = None
    value: Any = None

    def run() -> float:
        nonlocal output, value
        output = model(X)
        value = loss(output, y)
        return 0.0

    autograd.vjp(run)  # a transform records even under no_grad
    if not isinstance(value, Tensor) or not value.is_computed():
        raise ValueError(
            "The loss depends on no parameter, so nothing can learn. Check that some parameter is not frozen, "
            "and that neither the model nor the loss goes through .data, .numpy() or .detach()."
        )
    if value.size != 1:
        raise ValueError(f"The loss must be one number, not shape {value.shape}. Take its mean.")
    return output, value


def _blind_guess(output: Any, y: np.ndarray, loss: Loss) -> float:
    """The least loss among a few predictions that ignore the input. NaN if the loss takes none of them."""
    losses = []
    if isinstance(output, Tensor) and output.ndim:
        constants = [output.numpy().mean(0), 0, y.mean(0) if y.shape == output.shape else 0]
        for constant in constants:
            with autograd.no_grad(), contextlib.suppress(ValueError):
                losses.append(loss(Tensor(np.full(output.shape, constant, output.dtype)), y).item())
    return min(filter(math.isfinite, losses), default=math.nan)


def steps(root: Node, since: int = -1) -> list[Node]:
    """The ops behind `root` that ran after the time `since`, in order."""
    found, stack = {root}, [root]
    while stack:
        new = {parent for _, parent in stack.pop().parents if parent.op and parent.time > since} - found
        found |= new
        stack += new
    return sorted(found, key=lambda node: node.time)
