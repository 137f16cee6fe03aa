"""`Tape`: one recorded run of a function, which every derivative in `derivatives` is pulled from."""

from collections.abc import Iterable, Sequence

import numpy as np

from autograd.backward import Gradients, Parts, Step, on_kept_arrays
from autograd.engine.cache import values_of
from autograd.engine.dispatch import Function
from autograd.engine.inputs import as_tensor
from autograd.engine.lifetimes import is_gone
from autograd.engine.modes import run_with
from autograd.engine.ownership import claim
from autograd.engine.trees import Tree, leaves, rebuild, tree_map
from autograd.graph import Array, Node, ancestors, clock, recording
from autograd.tensor import Primitive, Tensor, interpreter, on_tensors, wrap

_INPUT = Primitive(np.positive, lambda g, out, x: g, name="input")


def _new_input(x: Array) -> Tensor:
    """A node of its own for each input keeps nested derivatives of one variable apart."""
    parents = {}
    if type(x) is np.ndarray and x.dtype.kind == "f":
        value = x.copy("K")
    else:
        if x is None or callable(x):
            raise TypeError(
                f"Can't differentiate with respect to a {type(x).__name__}. Choose an argument that holds numbers "
                "with argnums=; for a module's parameters, call loss.backward()."
            )
        tensor = x if isinstance(x, Tensor) else Tensor(x)
        value = (tensor if tensor.dtype.kind == "f" else tensor.astype(np.float64)).storage.read()
        if tensor.node and recording.get():
            parents[0] = tensor.node
    return wrap(value, Node(_INPUT, [value], {}, value, parents))


def _as_output(y: object) -> Tensor:
    if y is None:
        raise TypeError("The function to differentiate returned None. Does it lack a return statement?")
    return wrap(y.storage.read(), y.node) if isinstance(y, Tensor) else Tensor(y)


def _on_constants(node: Node, g: Array, positions: Iterable[int]) -> Parts:
    """As `on_tensors`, where only the gradient itself will be differentiated."""
    out, args = values_of(node)
    return node.op.pull(as_tensor(g), out, args, node.kwargs, positions)


class Tape:
    """One run of `f(inputs)`, from which gradients can be pulled any number of times."""

    def __init__(self, f: Function, inputs: Tree, since: int | None = None) -> None:
        self.since = next(clock) if since is None else since
        self.inputs = tree_map(_new_input, inputs)
        self.nodes: dict[Node, Array] = {x.node: x.node.out for x in leaves(self.inputs)}  # each input's value
        try:
            self.output = tree_map(_as_output, run_with(recording, True, f, rebuild(self.inputs, leaves(self.inputs))))
        except (TypeError, ValueError) as error:
            if isinstance(error.__cause__, TypeError) and "with a sequence" in str(error):
                raise error.__cause__ from None  # NumPy hides our message about `array[i] = t` behind its own
            if type(inputs) is list and all(type(x) in (int, float) for x in inputs):
                error.add_note("A list is taken as separate inputs. For one vector, pass np.array(x).")
            raise
        self.outputs = leaves(self.output)
        graph = ancestors([y.node for y in self.outputs if y.node], self.since)
        self.is_open = self._reaches_outside(graph)
        self.between = self._made_from_inputs(graph) if self.is_open or since is not None else None

    def _reaches_outside(self, graph: set[Node]) -> bool:
        """Whether it depends on a Tensor that needs a gradient for reasons of its own."""
        return any(node.time < self.since or not node.args for node in graph)

    def _made_from_inputs(self, graph: set[Node]) -> set[Node]:
        found = set(self.nodes)
        for node in sorted(graph, key=lambda node: node.time):
            if is_gone(node) and node.time > self.since:
                values_of(node)  # raises, and says why
            if not found.isdisjoint(node.parents.values()):
                found.add(node)
        return found

    def _towards_inputs(self, step: Step) -> Step:
        """`step`, sending nothing to nodes that the inputs have no part in."""
        between = self.between
        if between is None:
            return step
        return lambda node, g, positions: step(node, g, [i for i in positions if node.parents[i] in between])

    def pull(self, cotangents: Sequence[Array]) -> list[Array]:
        """The gradient of each input, given that of each output (or None). Arrays among them are fresh."""
        seeds: Gradients = {}
        for y, g in zip(self.outputs, cotangents, strict=True):
            if g is not None and y.node and (self.between is None or y.node in self.between):
                seeds[y.node] = seeds[y.node] + g if y.node in seeds else g
        # A pass that will be differentiated again is recorded. It is masked from the start, since
        # an unused element may do no harm until the next derivative.
        varies = self.is_open or any(isinstance(g, Tensor) and g.requires_grad for g in seeds.values())
        is_recorded = varies and bool(recording.get())
        step: Step = (on_tensors if self.is_open else _on_constants) if is_recorded else on_kept_arrays
        if not is_recorded:
            seeds = {node: g.detach().numpy() if isinstance(g, Tensor) else g for node, g in seeds.items()}
        found = interpreter.get().gradients(seeds, self._towards_inputs(step), self.nodes.__contains__, is_recorded)
        return [claim(found, node) if node in found else np.zeros_like(x) for node, x in self.nodes.items()]

    def release(self, x: Array) -> Array:
        """A result as the caller gets it: an ndarray, unless a gradient still has to flow through it."""
        if not isinstance(x, Tensor):
            return x
        if x.node and recording.get() and self._reaches_outside(ancestors([x.node], self.since)):
            return wrap(x.storage.read(), x.node)
        return x.numpy()
