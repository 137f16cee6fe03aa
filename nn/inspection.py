"""One forward and backward pass that leaves no trace, kept for `diagnose` to read.

Layers are found in the recorded graph, so `x @ self.W` counts as much as an `nn.Linear`.
"""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import autograd
from autograd import Tensor
from nn.data import Loss
from nn.module import Module

Node = Any  # a step of the graph: out = op(*args), with `parents` for the arguments that need a gradient

PRODUCTS = {"linear", "matmul", "dot", "einsum", "conv2d"}
LOOKUPS = {"gather", "checkpoint"}  # they use weights too, but show no units


@dataclass(eq=False)
class Layer:
    """A use of weights: a product or a look-up."""

    node: Node
    name: str  # of the weights
    position: int  # of the weights among the node's arguments
    sources: set[Layer]  # the layers that feed it, with no other between
    gradient: Any = None  # of the loss, at the layer's output

    @property
    def axis(self) -> int:
        """Where the output has its units, and the input its features."""
        if self.node.op.name == "conv2d":
            return 1
        return -2 if self.position == 0 and self.node.out.ndim > 1 else -1


class Inspection:
    """The graph of `loss(model(X), y)`, its layers, and the gradient that reaches each."""

    def __init__(self, model: Module, X: np.ndarray, y: np.ndarray, loss: Loss) -> None:
        self.y = y
        with _scratch_attributes(model):
            self.output, value = _record(model, X, y, loss)
            self.weight_names = {p.node: path for path, p in model.named_parameters() if p.node}
            self.paths = {id(module): path for path, module in model.named_modules()}
            self.guess = _blind_guess(self.output, y, loss)
        self.loss: float = value.item()
        # What looks like a fault in a network that does its job, such as saturation in a trained XOR, is not one.
        self.has_learned = 0 <= self.loss < 0.6 * self.guess
        self.nodes = _steps(value.node)
        self.model_nodes = [node for node in self.nodes if node.scope and id(node.scope[0]()) in self.paths]
        self.layers: list[Layer] = []
        self.feeding: dict[Node, set[Layer]] = {}  # the nearest layers at or behind each node
        self._find_layers()
        self.hidden = {source for layer in self.layers for source in layer.sources}
        probes = [np.zeros_like(layer.node.out) for layer in self.layers]
        with autograd.no_grad():
            for layer, gradient in zip(self.layers, autograd.grad(self._replay)(probes), strict=True):
                layer.gradient = gradient

    def _find_layers(self) -> None:
        names = dict(self.weight_names)
        for node in self.model_nodes:
            sources = set().union(*(self.feeding.get(parent, ()) for _, parent in node.parents))
            weights = {i: names[parent] for i, parent in node.parents if parent in names and i < 2}
            if weights and node.op.name in PRODUCTS | LOOKUPS:
                self.layers.append(Layer(node, weights[max(weights)], max(weights), sources))
                sources = {self.layers[-1]}
            elif not sources and (node.op.elementwise or node.op.moves):  # W.T and W * mask are still W
                names.update({node: name for i, name in weights.items() if node.args[i].size == node.out.size})
            self.feeding[node] = sources

    def _replay(self, probes: list[Tensor]) -> Any:
        """The loss again, with a zero added to each layer's output: that zero's gradient is the output's."""
        added = {layer.node: probe for layer, probe in zip(self.layers, probes, strict=True)}
        made: dict[Node, Any] = {}
        for node in self.nodes:
            op, args = copy.copy(node.op), list(node.args)
            op.forward = lambda *_, known=node.out, **__: known
            for i, parent in node.parents:
                args[i] = made.get(parent, args[i])
            made[node] = op(*args, **node.kwargs)
            if node in added:
                made[node] = made[node] + added[node]
        return made[self.nodes[-1]]

    def place(self, node: Node) -> str:
        """The path of the module that ran `node` or, for a bare function, the name of the weights that feed it."""
        module = node.scope[0]()
        feeding = max(self.feeding[node], key=self.layers.index, default=None)
        return feeding.name if feeding and module.parameters() else self.paths[id(module)]

    def units(self, node: Node) -> np.ndarray:
        """A node's output with a row for each unit, or each channel of an image."""
        axes = [layer.axis for layer in self.feeding[node] if layer.node.out.shape == node.out.shape]
        return by_unit(node.out, min(axes, default=1 if node.out.ndim == 4 else -1))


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


def _record(model: Module, X: np.ndarray, y: np.ndarray, loss: Loss) -> tuple[Any, Tensor]:
    output: Any = None
    value: Any = None

    def run() -> float:
        nonlocal output, value
        output = model(X)
        value = loss(output, y)
        return 0.0

    autograd.vjp(run)  # a transform records even under no_grad
    if not isinstance(value, Tensor) or not value.requires_grad or not value.node.op:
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


def _steps(root: Node) -> list[Node]:
    """The ops behind `root`, in the order in which they ran."""
    found, stack = {root}, [root]
    while stack:
        new = {parent for _, parent in stack.pop().parents if parent.op} - found
        found |= new
        stack += new
    return sorted(found, key=lambda node: node.time)
