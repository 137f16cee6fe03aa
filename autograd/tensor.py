"""`Tensor`, an array that remembers how it was made, and `Primitive`, an op that records itself."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from sys import getrefcount
from threading import RLock
from typing import Any
from weakref import getweakrefcount, ref

import numpy as np
from numpy.typing import DTypeLike

from autograd import errors, snapshots
from autograd.arraylike import ArrayLike
from autograd.backward import gradients, unit_seed
from autograd.graph import Array, Node, mode, no_grad, release_previous_graph
from autograd.sums import is_sole_owner

Rule = Callable[..., Array]

_accumulating = RLock()  # threads may share a leaf


def _of_value(attribute: str) -> Any:
    return property(attrgetter(f"_value.{attribute}"))


class Tensor(ArrayLike):
    """An array that records what NumPy does to it, so that `backward` can find gradients.

    >>> x = Tensor([1.0, 2.0], requires_grad=True)
    >>> np.sum(x * x).backward()
    >>> x.grad
    array([2., 4.])

    A graph shares `_value` freely, because nothing writes to a shared value. `.data` hands out a
    buffer that no graph has, and marks it `_exposed`: until it is let go, graphs get snapshots.
    """

    __slots__ = ("__weakref__", "_exposed", "_name", "_value", "finished", "node", "stored_grad", "version")

    def __init__(
        self, data: Any, requires_grad: bool = False, *, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        if requires_grad not in (False, True):
            raise errors.not_a_flag(requires_grad)
        if isinstance(data, Tensor):
            if mode.recording and (data.is_computed() if requires_grad else data.requires_grad):
                raise errors.leak("Tensor(t)", "Use t.copy() to keep the gradient, or t.detach() to drop it.")
            value = (data if dtype is None else data.astype(dtype)).frozen()
        else:
            value = snapshots.numbers(data, dtype)
        if requires_grad and value.dtype.kind != "f":
            value = (wrap(value) if isinstance(data, Tensor) else Tensor(value)).astype(float).frozen()
        self._start(mode.tracer.adopt(value) if mode.tracer else np.asarray(value), Node() if requires_grad else None)
        self.name = name

    def _start(self, value: Any, node: Node | None) -> None:
        self._value: Any = value
        self._exposed = False
        self._name: str | None = None
        self.node = node  # None if no gradient is needed
        self.stored_grad: Any = None
        self.version = 0  # counts writes, so that views know when to look again
        self.finished = False  # backward has run from here
        if node:
            node.holder = ref(self)

    def backward(self, gradient: Any = None, *, retain_graph: bool = False) -> None:
        """Add the gradient of this Tensor to the `.grad` of every Tensor that it was made from."""
        value, root = self.frozen(), self.node
        if root is None:
            raise errors.nothing_to_differentiate()
        if gradient is not None:
            seed = as_gradient(gradient, self, "backward(gradient)")
        elif value.size == 1:
            seed = unit_seed(value)
        else:
            raise errors.not_a_scalar(value.shape)
        if mode.tracer:
            with no_grad():
                found = gradients({root: seed}, lift=mode.tracer.lift)
        else:
            found = gradients({root: seed})
        del seed
        with _accumulating:  # only now, so that a pass that fails changes nothing
            for node in found:
                if (tensor := node.holder()) is None:
                    continue
                if mode.tracer:
                    tensor.grad = found[node] if tensor.grad is None else tensor.grad + found[node]
                elif tensor.stored_grad is not None:
                    tensor.stored_grad = np.asarray(tensor.stored_grad + found[node])
                else:
                    tensor.stored_grad = found[node] if is_sole_owner(found, node) else np.array(found[node])
        self.finished = root.op is not None
        release_previous_graph(root, retain_graph)

    @property
    def grad(self) -> Any:
        """The gradient summed over backward passes: an ndarray, or None before the first."""
        return mode.tracer.get_grad(self) if mode.tracer else self.stored_grad

    @grad.setter
    def grad(self, gradient: Any) -> None:
        if mode.tracer:
            mode.tracer.set_grad(self, gradient)
        elif gradient is None:
            self.stored_grad = None
        elif gradient is not self.stored_grad:
            self.stored_grad = as_gradient(gradient, self, "t.grad = gradient")

    @property
    def requires_grad(self) -> bool:
        return self.node is not None

    @requires_grad.setter
    def requires_grad(self, needed: bool) -> None:
        if bool(needed) == self.requires_grad:
            return
        if self.is_computed() or self.dtype.kind != "f":
            raise errors.cannot_set_requires_grad(needed, self.dtype)
        self.overwrite(self.frozen(), Node() if needed else None)
        self.name, self.grad = self._name, None

    def is_computed(self) -> bool:
        """Whether it needs a gradient because recorded ops made it, rather than as a leaf."""
        return self.requires_grad and self.node is not None and self.node.op is not None

    @property
    def name(self) -> str | None:
        """What pictures and messages call this Tensor."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name if name is None else str(name)
        if self.node and self._name:
            self.node.names = {**(self.node.names or {}), None: self._name}

    @property
    def data(self) -> Any:
        """The numbers, as a writable ndarray. Writes are not recorded and reach no existing graph."""
        if mode.tracer:
            return mode.tracer.get_data(self)
        if not self._exposed:
            if not self.owns_value():
                self._value = snapshots.writable_copy(self._value)
            self._exposed = True
            self.version += 1
        return self._value

    @data.setter
    def data(self, data: Any) -> None:
        if data is not self._value:
            shape = np.shape(data)
            if shape != self.shape:
                raise errors.wrong_shape("t.data = array", shape, self.shape)
            with no_grad():
                self[...] = data

    def detach(self) -> Tensor:
        """The same numbers, as a constant."""
        return wrap(mode.tracer.adopt(self.frozen()) if mode.tracer else self.frozen())

    def descend(self, direction: Array, rate: Array) -> None:
        """Subtract `rate * direction`, unrecorded: an optimiser's update, with no needless copy."""
        step, value = direction * rate, self._value
        alike = type(step) is type(value) is np.ndarray and step.shape == value.shape and step.dtype is value.dtype
        if alike and step.strides == value.strides and not (self._exposed or mode.tracer):
            self._value = np.subtract(value, step, step)
            self.version += 1
        else:
            del value  # or it would count as a holder
            self.data -= step

    # For the engine and its ops. What these return may belong to a graph: never write to it.

    def peek(self) -> Any:
        """The value, to be used at once: a later write to `.data` may change it."""
        if mode.tracer:
            mode.tracer.touch(self)
        return self._value

    def frozen(self) -> Any:
        """The value, safe to keep."""
        if mode.tracer:
            mode.tracer.touch(self)
        if not self._exposed:
            return self._value
        if self.owns_value() and snapshots.recall(self._value) is None:
            self._exposed = False
            self.version += 1  # it may have been written to until now
            return self._value
        return snapshots.take(self._value)

    def owns_value(self) -> bool:
        """Whether no graph, view or user holds the value's memory."""
        if type(self._value) is not np.ndarray or self._value.base is not None:
            return False
        return getrefcount(self._value) == 2 and not getweakrefcount(self._value)  # a snapshot is held weakly

    def is_exposed(self) -> bool:
        """Whether the user could write to the value without this Tensor knowing."""
        return self._exposed

    def overwrite(self, value: Any, node: Node | None) -> None:
        """Become `value`, made by `node`. Whoever holds `.data` sees the change."""
        if mode.tracer:
            mode.tracer.touch(self)
        if self._exposed and not self.owns_value():
            self._value[...] = value
        else:
            self._value, self._exposed = value, False
        self.version += 1
        if node is not self.node:
            self.stand_for(node)

    def stand_for(self, node: Node | None) -> None:
        """Be the Tensor that gets `node`'s gradient, and no longer that of an earlier node."""
        if self.node and self.node.holder() is self:
            self.node.holder = _NOBODY
        self.node, self.finished = node, False
        if node:
            node.holder = ref(self)

    def exchange(self, value: Any, exposed: bool) -> tuple[Any, bool]:
        """Put another value in place of this one, unseen by whoever holds `.data`."""
        before = self._value, self._exposed
        self._value, self._exposed = value, exposed
        self.version += 1
        return before

    shape, dtype, ndim, size, nbytes, itemsize = map(_of_value, "shape dtype ndim size nbytes itemsize".split())

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Tensor:
        if self.is_computed():
            return self.copy()  # stays in the graph, as a copy of an array would
        build, args = self.__reduce__()
        return build(*args)

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.frozen(), self.requires_grad, self.is_computed(), self.finished, self.name, self.grad
        return _rebuild, (type(self), *state)


def wrap(value: Any, node: Node | None = None, kind: type[Tensor] = Tensor) -> Any:
    """A Tensor around a value that nobody will write to, with no copy and no checks."""
    tensor = object.__new__(kind)
    tensor._start(value, None)
    tensor.node = node
    return tensor


def hold(value: Any, node: Node | None, kind: type[Tensor] = Tensor) -> Any:
    """As `wrap`, for the one Tensor that stands for `node` and gets its `.grad`."""
    tensor = object.__new__(kind)
    tensor._start(value, node)
    return tensor


_NOBODY = ref(wrap(None))


def cut_off(name: str, reason: str) -> Node:
    """A node whose history is gone. A backward pass that reaches it raises, and gives the reason."""
    node = Node(Primitive(np.positive, name=name), None, reason)
    node.holder = _NOBODY
    return node


def _rebuild(kind: Any, value: Any, needed: bool, computed: bool, finished: bool, name: Any, grad: Any) -> Tensor:
    node = cut_off("pickle", errors.PICKLED) if computed else Node() if needed else None
    tensor = hold(mode.tracer.adopt(value) if mode.tracer else value.copy(order="K"), node, kind)
    tensor.finished, tensor.name, tensor.grad = finished, name, grad
    return tensor


def as_gradient(gradient: Any, of: Any, where: str) -> Array:
    """A private copy of a gradient that the user supplied."""
    if isinstance(gradient, Tensor):
        gradient = gradient.detach().astype(of.dtype).numpy()
    else:
        gradient = snapshots.numbers(gradient, of.dtype)
    if gradient.shape != of.shape:
        raise errors.wrong_shape(where, gradient.shape, of.shape)
    return gradient


class Primitive:
    """A function of arrays, with a rule `rule(g, out, *args, **kwargs)` for each argument.

    Given `g`, the gradient of the output, a rule returns the gradient of its argument. A rule of
    None sends nothing back. With no rules at all, the op is a constant and returns plain NumPy.
    Neither `forward` nor a rule may write to what it is given; `primitive` guards against that.
    """

    def __init__(
        self,
        forward: Callable[..., Any],
        *rules: Rule | None,
        name: str | None = None,
        elementwise: bool | None = None,
        moves: bool = False,
        selects: bool = False,
        overflows: bool = False,
        joint: bool = False,
        inline: bool = False,
        unfold: Callable[[Node], Node] | None = None,
        hint: str = "",
    ) -> None:
        self.forward = forward
        self.rules: Any = rules
        self.name: str = name or getattr(forward, "__name__", "op").strip("_<>")
        is_ufunc = isinstance(forward, np.ufunc) and forward.signature is None
        self.elementwise = is_ufunc if elementwise is None else elementwise
        self.moves = moves or selects  # its rules only copy, add up or share out elements of g
        self.selects = selects  # ... and may leave some elements of an argument out
        self.overflows = overflows  # an infinite output stands for a large finite one
        self.joint = joint  # one rule returns the gradients of all the arguments
        self.inline = inline  # `forward` also runs on Tensors, so a tracer may look inside
        self.unfold = unfold  # in place of rules: builds the graph that a node of this op stands for
        self.hint = hint  # the usual fix when `forward` refuses its arguments

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if mode.tracer:
            return mode.tracer.apply(self, args, kwargs)
        values, parents, names, others = [*args], [], None, []
        recording = mode.recording and self.rules
        for i, arg in enumerate(args):
            if not isinstance(arg, Tensor):
                others.append(i)
                continue
            # A value that stays, in the graph or behind a view, has to be safe from writes.
            values[i] = arg._value if not arg._exposed else arg.frozen() if recording or self.moves else arg.peek()
            if arg.node:
                parents.append((i, arg.node))
            elif arg._name:
                names = {**(names or {}), i: arg._name}
        recording = recording and parents
        if others:
            if len(others) == len(args):
                return self.forward(*args, **kwargs)
            for i in others:
                if type(args[i]) not in snapshots.IMMUTABLE:
                    values[i] = snapshots.operand(args[i], bool(recording), self.elementwise)
        try:
            out = self.forward(*values, **kwargs) if kwargs else self.forward(*values)
        except (ValueError, IndexError, TypeError) as error:
            errors.add_context(error, self, values)
            raise
        if not self.rules:
            return out
        if out.dtype.kind != "f":
            snapshots.check_dtype(out.dtype)
            recording = False  # integers and booleans have no gradient
        result = object.__new__(Tensor)
        result._start(out, Node(self, values, kwargs, out, parents, names) if recording else None)
        if mode.watcher:
            mode.watcher.forward(self, values, kwargs, result)
        return result

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"
