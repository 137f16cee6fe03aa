"""The forward pass: calling a `Primitive` on a `Tensor` computes a value and leaves a `Node` behind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, Unpack
from weakref import ref

from numpy.typing import DTypeLike

from autograd.backward import Gradients, Parts, Step, Wanted, gradients, on_arrays, on_retained_arrays
from autograd.engine import cache, errors, inputs, lifetimes
from autograd.engine.members import Members
from autograd.engine.storage import Storage, accumulate
from autograd.engine.traits import HasTraits, Traits
from autograd.graph import Array, Node, Options, no_tensor_yet, recording, tensor_moved_on

Rule = Callable[..., Array] | None


class Tensor(Members):
    """An array, and the node that made it.

    >>> x = Tensor([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    array([2., 4.])

    `Members` gives it a name, and an ndarray's operators and methods. Each of those, and each NumPy
    function that is handed a Tensor, calls the matching `Primitive` in ops/.
    """

    __slots__ = ("_storage", "node")

    def __init__(
        self, data: object, requires_grad: bool = False, *, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        self._storage = Storage(inputs.initial_array(data, requires_grad, dtype))
        self.node: Node | None = None  # a constant has no node, and so gets no gradient
        if requires_grad:
            attach(self, leaf())
        self.name = name

    def backward(self, gradient: object = None, *, retain_graph: bool = False) -> None:
        """Add the gradient of this Tensor to the `.grad` of each Tensor that it was made from and that needs one.

        You can go through the graph again until another graph's backward pass. `retain_graph` keeps it for good.
        """
        root, seed = inputs.start_of_pass(self, gradient)  # its node, and 1 unless a gradient is given
        step = on_retained_arrays if retain_graph else on_arrays  # the first spares the next pass some work
        found = interpreter.get().gradients({root: seed}, step, wanted=has_tensor)
        accumulate(found, interpreter.get().storage_of)  # .grad += g. Only now, so a pass that fails changes nothing
        # Free the graph of the previous backward(), in case you still hold its loss. Nodes that this one found stay.
        lifetimes.finish_pass(root, held=found, retain=retain_graph)

    @property
    def storage(self) -> Storage:
        """Holds the numbers and the gradient. It copies on write, so a graph keeps the values that it saw."""
        return interpreter.get().storage_of(self)

    @property
    def grad(self) -> Array:
        """The gradient summed over backward passes: an ndarray, or None before the first."""
        return interpreter.get().storage_of(self).grad

    @grad.setter
    def grad(self, gradient: object) -> None:
        interpreter.get().storage_of(self).grad = None if gradient is None else inputs.new_grad(gradient, self)

    @property
    def data(self) -> Array:
        """The numbers, as a writable ndarray. Writes are not recorded, and change no existing graph."""
        return inputs.writable_array(self)

    @data.setter
    def data(self, data: object) -> None:
        inputs.replace_data(self, data)


def wrap(value: Array, node: Node | None = None, kind: type[Tensor] = Tensor) -> Tensor:
    """A Tensor, or a subclass such as Parameter, around a value that nobody will write to. So it needs no copy."""
    tensor = object.__new__(kind)
    tensor._storage, tensor.node = Storage(value), node
    if node and node.tensor is no_tensor_yet:  # second derivatives wrap a node again. Its first Tensor gets the .grad
        node.tensor = ref(tensor)  # a weak reference, which does not keep the Tensor alive
    return tensor


def attach(tensor: Tensor, node: Node | None) -> None:
    """Give `tensor` a new history, as `t[i] = v` does. Its old node no longer fills its `.grad`."""
    if tensor.node and tensor.node.tensor() is tensor:  # and not another Tensor that shares the node
        tensor.node.tensor = tensor_moved_on
    tensor.node = node
    if node:
        node.tensor = ref(tensor)


def has_tensor(node: Node) -> bool:
    """Whether anyone still holds the node's Tensor, and so could read its `.grad`."""
    return node.tensor() is not None


class Primitive(HasTraits):
    """A NumPy function, with one rule `rule(g, out, *args, **kwargs)` for each argument.

    Given `g`, the gradient of the output, a rule returns the gradient of its argument:

    >>> multiply = Primitive(lambda x, y: x * y, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)

    A rule of None sends nothing back. An op with no rules, such as `x > y`, returns plain NumPy.
    A `joint` op, such as np.stack, has instead one rule that returns the gradients of all its arguments.
    Neither the function nor a rule may write to what it is given.
    """

    def __init__(self, forward: Callable[..., Array], *rules: Rule, **traits: Unpack[Traits]) -> None:
        self.forward: Callable[..., Array] = forward
        self.rules: Sequence[Any] = rules
        self.wrap: Callable[..., Array] = wrap  # an op with several outputs replaces this, to make a Tensor of each
        self.set_traits(forward, **traits)  # its name, and facts such as whether it is `elementwise`

    def __call__(self, *args: object, **kwargs: object) -> Array:
        return interpreter.get().apply(self, args, kwargs)

    def pull(self, g: Array, out: Array, args: Sequence[Array], kwargs: Options, positions: Iterable[int]) -> Parts:
        """The chain rule for one call of this op: what `g` sends back to the arguments at `positions`."""
        given = g, out, *args
        together = self.rules[0](*given, **kwargs) if self.joint else None
        for i in positions:
            if together is not None:
                yield i, together[i]
            elif rule := self.rules[i]:
                yield i, rule(*given, **kwargs)


LEAF = Primitive(lambda: None, name="leaf")  # the "op" of a Tensor that you made yourself: it has no rules


def leaf() -> Node:
    return Node(LEAF, [], {}, None, {})


class Interpreter:
    """What it means to call an op, to run a backward pass and to reach a Tensor's numbers.

    This is the ordinary meaning. A feature such as `jit` or `debug` puts an interpreter of its own
    in charge for a while, which does something extra and hands the work on to this one.
    """

    def apply(self, op: Primitive, args: Sequence[Array], kwargs: Options) -> Array:
        """Compute `op` on the numbers in `args`, and record a node if any of them needs a gradient."""
        should_record = op.rules and recording.get()
        # The numbers outlive this call in a node, or in the view returned by an op that only `moves` them, as reshape.
        will_keep = should_record or op.moves
        values: list[Array] = []  # each argument's numbers. So in the loop, len(values) is the position of `arg`
        parents, not_tensors, size = {}, [], 0
        for arg in args:
            if isinstance(arg, Tensor):
                value = arg._storage.read(will_keep)  # a later write to the Tensor will then leave these alone
                size += value.size
                if should_record and arg.node:
                    parents[len(values)] = arg.node
                values.append(value)
            else:
                not_tensors.append(len(values))
                values.append(arg)
        if len(not_tensors) == len(args):  # no Tensors, so this is plain NumPy
            return op.forward(*args, **kwargs)
        for i in not_tensors:  # make arrays of lists, and refuse what this op can't take
            # A node gets its own copy of an ndarray, since you may write to yours later.
            values[i] = inputs.operand(args[i], op, keep=bool(parents))

        try:
            out = op.forward(*values, **kwargs)
        except Exception as error:
            errors.add_context(error, op, values)  # say which op refused which shapes
            raise

        if not op.rules:
            return out
        if not parents or out.dtype.kind not in "fc":  # integers and booleans have no gradient
            return op.wrap(out)
        node = Node(op, values, kwargs, out, parents)
        if size + out.size > op.small:  # a number of elements, usually 16,384
            cache.trim(node, args)  # forget the large arrays that no rule reads, if they can be computed again
        return op.wrap(out, node)

    def gradients(self, seeds: Gradients, step: Step, wanted: Wanted, masked: bool = False) -> Gradients:
        return gradients(seeds, step, wanted, masked)  # the function in backward.py

    def storage_of(self, tensor: Tensor) -> Storage:
        return tensor._storage  # jit, which rehearses a function to compile it, gives a copy so as to change nothing


ORDINARY = Interpreter()
interpreter = ContextVar("interpreter", default=ORDINARY)  # the one in charge


def on_tensors(node: Node, g: Array, positions: Iterable[int]) -> Parts:
    """The step for grad(grad(f)). The rules run on Tensors, so they are recorded, and the gradient has a gradient."""
    # Give `out` and `args` their history back. tanh's rule is g * (1 - out²), which depends on x through `out`.
    out, args = inputs.as_tensors(node)
    g = inputs.as_tensor(g)  # the first is a plain 1, and a rule takes either arrays or Tensors, not both
    return node.op.pull(g, out, args, node.kwargs, positions)
