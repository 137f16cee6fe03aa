"""`Tape`: one recorded run of a function, which every derivative in `derivatives` is pulled from."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from autograd.backward import Gradients, Parts, Step, on_arrays, on_retained_arrays
from autograd.engine import runs
from autograd.engine.buffering import with_short_buffers
from autograd.engine.cache import OUT, unread, values_of
from autograd.engine.conjugates import conj
from autograd.engine.disguise import is_python_number
from autograd.engine.dispatch import FUNCTIONS, Function
from autograd.engine.inputs import as_tensor, as_tensors
from autograd.engine.lifetimes import is_gone
from autograd.engine.masks import may_leave_out
from autograd.engine.modes import no_grad, run_with
from autograd.engine.ownership import claim
from autograd.engine.traits import SMALL
from autograd.engine.trees import Tree, leaves, rebuild, tree_map
from autograd.graph import Array, Node, ancestors, clock, recording
from autograd.tensor import Primitive, Tensor, interpreter, on_tensors, wrap
from autograd.transforms.pieces import numbers_of, smooth_copy, with_slopes_of

_INPUT = Primitive(np.positive, lambda g, out, x: g, name="input")


def _new_input(x: Array) -> Tensor:
    """A node of its own for each input keeps nested derivatives of one variable apart."""
    parents = {}
    if type(x) is np.ndarray and x.dtype.kind in "fc":
        value = x.copy("K")
    else:
        if x is None or callable(x):
            raise TypeError(
                f"Can't differentiate with respect to a {type(x).__name__}. Choose an argument that holds numbers "
                "with argnums=; for a module's parameters, call loss.backward()."
            )
        tensor = x if isinstance(x, Tensor) else Tensor(x)
        value = (tensor if tensor.dtype.kind in "fc" else tensor.astype(np.float64)).storage.read()
        value = value[()] if tensor is not x and isinstance(x, (int, float, complex, np.generic)) else value
        if tensor.node and recording.get():
            parents[0] = tensor.node
    node = Node(_INPUT, [value], {}, value, parents)
    node.notes["is input"], node.notes["is python"] = True, not value.ndim and is_python_number(x)
    result = wrap(value, node)
    return FUNCTIONS["pandas input"](result, x) if hasattr(x, "iloc") else result


def _as_output(y: object) -> Tensor:
    if y is None:
        raise TypeError("The function to differentiate returned None. Does it lack a return statement?")
    return wrap(y.storage.read(), y.node) if isinstance(y, Tensor) else Tensor(y)


def _on_tensors_unless_constant(node: Node, g: Array, positions: Iterable[int]) -> Parts:
    """At the start of a pass, as all through sum(3 * x), the gradient depends on no input. Arrays will do."""
    is_constant = not isinstance(g, Tensor) and unread(node.op, node.parents).issuperset([OUT, *node.parents])
    return (on_retained_arrays if is_constant else on_tensors)(node, g, positions)


def _on_constants(node: Node, g: Array, positions: Iterable[int]) -> Parts:
    """As `on_tensors`, where only the gradient itself will be differentiated."""
    return node.op.pull(as_tensor(g), *as_tensors(node, tied=False), node.kwargs, positions)


class Tape:
    """One run of `f(inputs)`, from which gradients can be pulled any number of times."""

    def __init__(self, f: Function, inputs: Tree, has_aux: bool = False, since: int | None = None) -> None:
        self.since = next(clock) if since is None else since
        self.inputs = tree_map(_new_input, inputs)
        tensors = leaves(self.inputs)
        self.nodes: dict[Node, Array] = {x.node: x.node.out for x in tensors}  # each input's value
        is_plain = type(inputs) is np.ndarray or any(getattr(x, "_stands_in", True) for x in leaves(inputs))
        run = runs.Run(self.since, is_plain, self.nodes)
        call: tuple = (f, rebuild(self.inputs, tensors))
        if recording.get() is not True:
            call = run_with, recording, True, *call
        if tensors and tensors[0].size > SMALL:
            call = with_short_buffers, *call
        try:
            output = run.call(*call)
        except (TypeError, ValueError) as error:
            if type(inputs) is list and all(type(x) in (int, float) for x in inputs):
                error.add_note("A list is taken as separate inputs. For one vector, pass np.array(x).")
            raise
        if has_aux:
            if not (isinstance(output, tuple | list) and len(output) == 2):
                raise TypeError("With has_aux=True, the function must return a pair: (its result, anything else).")
            output, self._aux = output
        self.output = tree_map(_as_output, output)
        self.outputs = leaves(self.output)
        self.graph = ancestors([y.node for y in self.outputs if y.node], self.since)
        self.is_open = self._reaches_outside(self.graph)
        self.between = self.made_from_inputs(self.graph) if self.is_open or since is not None else None
        self.function, self.has_aux, self.ties = f, has_aux, run.ties
        if run.at_end and not self.is_open:
            run.at_end(lambda node: node.time > self.since)
        if run.cuts and not run.bend:
            from autograd.transforms.cuts import check_cuts  # here, to keep importing quick

            check_cuts(self, run.cuts)

    def run_again(self, bend: Function | None = None, untie: Function | None = None) -> list[Tensor]:
        """The outputs of another run on the same inputs. `cuts` may bend its numbers, and `branches` break its ties."""
        run = runs.Run(self.since, True, self.nodes)
        run.bend, run.untie = bend or run.bend, untie
        inputs = [wrap(x, node) for node, x in self.nodes.items()]
        output = run.call(run_with, recording, True, self.function, rebuild(self.inputs, inputs))
        return leaves(tree_map(_as_output, output[0] if self.has_aux else output))

    def _reaches_outside(self, graph: set[Node]) -> bool:
        """Whether it depends on a Tensor that needs a gradient for reasons of its own."""
        for node in graph:  # noqa: SIM110  (any() is slower, and every call of `grad` comes this way)
            if node.time < self.since or not node.args:
                return True
        return False

    @property
    def eps(self) -> float:
        """The rounding of its least precise input."""
        return max(float(np.finfo(x.dtype).eps) for x in self.nodes.values())

    def has_users_rules(self) -> bool:
        return not all(node.op.is_plain for node in self.graph)

    def made_from_inputs(self, graph: set[Node]) -> set[Node]:
        found = set(self.nodes)
        for node in sorted(graph, key=operator.attrgetter("time")):
            if node.cache and is_gone(node) and node.time > self.since:
                values_of(node)  # raises, and says why
            if not found.isdisjoint(node.parents.values()):
                found.add(node)
        return found

    def _towards_inputs(self, step: Step, between: set[Node]) -> Step:
        """`step`, sending nothing to nodes that the inputs have no part in."""
        others = self.graph - between

        def inwards(node: Node, g: Array, positions: Iterable[int]) -> Parts:
            if not others.isdisjoint(node.parents.values()):
                positions = [i for i in positions if node.parents[i] not in others]
            return step(node, g, positions)

        return inwards

    def derive(self, how: Callable[[Tape], list[Array]]) -> list[Array]:
        """`how(self)`, some derivatives of the function. If it is at a kink, theirs come from one smooth piece."""
        if not ((self.is_open or self.ties) and recording.get() and self._piece):
            return how(self)
        return list(map(with_slopes_of, no_grad(how)(self), how(self._piece)))

    @functools.cached_property
    def _piece(self) -> Tape | None:
        piece = self
        if self.ties:
            from autograd.transforms.branches import on_one_piece  # here, to keep importing quick

            piece = on_one_piece(self)
        if piece.is_open and (twins := smooth_copy(self.nodes, piece.between or set())):
            return self.ending_in([wrap(y.storage.read(), twins.get(y.node, y.node)) for y in piece.outputs])
        return piece if piece is not self and piece.is_open else None

    def ending_in(self, outputs: list[Tensor]) -> Tape:
        """The same inputs, and the graph of other outputs."""
        other = copy.copy(self)
        other.outputs, other.graph = outputs, ancestors([y.node for y in outputs if y.node], self.since)
        other.is_open, other.between = self._reaches_outside(other.graph), self.made_from_inputs(other.graph)
        return other

    def pull(self, cotangents: Sequence[Array], is_last: bool = False) -> list[Array]:
        """The gradient of each input, given that of each output (or None). Arrays among them are fresh.

        The last pass frees large arrays as it goes, so that the next rule can use their memory.
        """
        seeds: Gradients = {}
        between, on_plain_arrays = self.between, not self.is_open
        for y, g in zip(self.outputs, cotangents, strict=True):
            if g is not None and y.node and (between is None or y.node in between):
                seeds[y.node] = seeds[y.node] + conj(g) if y.node in seeds else conj(g)
                on_plain_arrays &= not issubclass(type(g), Tensor)
        step: Step = on_arrays if is_last else on_retained_arrays
        is_masked = False
        if not on_plain_arrays:
            step, seeds, is_masked = self._nested_pass(seeds)
        if between is not None:
            step = self._towards_inputs(step, between)
        found = interpreter.get().gradients(seeds, step, self.nodes.__contains__, is_masked)
        return [conj(claim(found, node)) if node in found else np.zeros_like(x) for node, x in self.nodes.items()]

    def _nested_pass(self, seeds: Gradients) -> tuple[Step, Gradients, bool]:
        """The step, the seeds and whether to mask, where Tensors from outside have a part in a pass."""
        if (self.is_open or any(getattr(g, "requires_grad", False) for g in seeds.values())) and recording.get():
            # A pass that will be differentiated again is recorded. If it may leave elements out, it is masked
            # from the start, since an unused element may do no harm until the next derivative.
            return (
                _on_tensors_unless_constant if self.is_open else _on_constants,
                seeds,
                may_leave_out(seeds, self.between or self.graph),
            )
        plain = {node: numbers_of(g) for node, g in seeds.items()}
        return on_retained_arrays, plain, False

    def transposed(self) -> Tape:
        """A backward pass is linear in its seed, so going back through it pushes tangents forward."""
        # Any seed will do, but seeds that cancel would pass for a true zero behind an overflow.
        # And a user's rule may clip what is large.
        scale = 2**-20 if self.has_users_rules() else 1
        seeds = [np.full(y.shape, math.sqrt(k + 2) * scale, y.dtype) for k, y in enumerate(self.outputs)]
        return Tape(self.pull, seeds, since=self.since)

    def aux(self) -> Tree:
        """What else the function returned."""
        return tree_map(self.release, self._aux)

    def release(self, x: Array) -> Array:
        """A result as the caller gets it: an ndarray, unless a gradient still has to flow through it."""
        if not isinstance(x, Tensor):
            return x
        if x.node and recording.get() and (self.is_open or x.node not in self.graph):
            is_nested = self.nodes and all(node.parents for node in self.nodes)  # then every path leads outside
            if is_nested or self._reaches_outside(ancestors([x.node], self.since)):
                return wrap(x.storage.read(), x.node)
        return numbers_of(x)
