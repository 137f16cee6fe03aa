"""`Module`, which finds its parameters by walking its attributes, and `Parameter`."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from autograd import Block, Tensor

_CONTAINERS = list, tuple, dict, deque
_PLAIN = int, float, bool, str


class Parameter(Tensor):
    """A Tensor that a module learns. Set `requires_grad = False` to freeze it."""

    __slots__ = ()

    def __init__(
        self, data: object, requires_grad: bool = True, *, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        super().__init__(data.detach() if isinstance(data, Tensor) else data, requires_grad, dtype=dtype, name=name)


class _Elsewhere:
    """A method that other libraries' models have. Unlike `__getattr__`, this slows no other attribute."""

    def __init__(self, advice: str) -> None:
        self.advice = advice

    def __get__(self, module: object, kind: type) -> None:
        raise AttributeError(f"{kind.__name__} has no such method. {self.advice}")


class Module(Block):
    """A layer or a network. Assign its parameters and layers as attributes, and define `forward`."""

    training = True
    fit = _Elsewhere("To train it, call nn.fit(model, X, y, ...).")
    predict = _Elsewhere("To predict, call the model itself: model(X).")

    def named_attributes(self) -> dict[str, object]:
        """Where to look for members, under the names that their paths take."""
        return vars(self)

    def named_members(self) -> Iterator[tuple[str, Any]]:
        """Each module, Tensor and random generator inside, once, with its dotted path."""
        return _members(self, "", {id(self)})

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module, under the path "", and all those inside it."""
        return [("", self), *((path, x) for path, x in self.named_members() if isinstance(x, Module))]

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        return [(path, x) for path, x in self.named_members() if _is_parameter(x)]

    def named_generators(self) -> list[tuple[str, np.random.Generator]]:
        return [(path, x) for path, x in self.named_members() if not isinstance(x, (Module, Tensor))]

    def parameters(self) -> list[Tensor]:
        """Each parameter once, in order of definition."""
        return [parameter for _, parameter in self.named_parameters()]

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.grad = None

    def train(self, training: bool = True) -> Self:
        for _, module in self.named_modules():
            module.training = training
        return self

    def eval(self) -> Self:
        return self.train(False)

    def state_tensors(self) -> dict[str, Tensor]:
        """The parameters and the constant Tensors, such as running statistics."""
        tensors = {path: x for path, x in self.named_members() if isinstance(x, Tensor)}
        return {path: x for path, x in tensors.items() if _is_parameter(x) or not x.requires_grad}

    def state_dict(self) -> dict[str, np.ndarray]:
        """Copies of the `state_tensors`, as ndarrays."""
        return {path: tensor.numpy() for path, tensor in self.state_tensors().items()}

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Take on `state`: all of it or, if anything does not fit, none."""
        load_state(self.state_tensors(), state)

    def __repr__(self) -> str:
        return "\n".join(_outline(self, "", {id(self)}))


def load_state(tensors: Mapping[str, Tensor], state: Mapping[str, ArrayLike]) -> None:
    for key, array in checked_state(tensors, state).items():
        tensors[key].data = array


def checked_state(tensors: Mapping[str, Tensor], state: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """`state` as arrays that fit `tensors`, or an error that lists all that does not."""
    if isinstance(state, (str, os.PathLike)):
        raise TypeError("load_state_dict takes a dict of arrays. For a file, use nn.load(path, model).")
    missing, unexpected = [key for key in tensors if key not in state], [key for key in state if key not in tensors]
    problems = [f"{key} {tensors[key].shape} is missing" for key in missing]
    problems += [f"{key} {np.shape(state[key])} is unexpected" for key in unexpected]
    arrays = {key: Tensor(state[key]).numpy() for key in tensors if key in state}
    for key, array in arrays.items():
        if array.shape != tensors[key].shape:
            problems.append(f"{key} has shape {array.shape}, but {tensors[key].shape} is needed")
        elif not np.can_cast(array.dtype, tensors[key].dtype, "same_kind"):
            problems.append(f"{key} holds {array.dtype}, but {tensors[key].dtype} is needed")
    if problems:
        raise ValueError(f"The state does not fit: {'; '.join(problems)}. Build the same layers as when it was saved.")
    return arrays


def _is_parameter(x: object) -> bool:
    return isinstance(x, Parameter) or (isinstance(x, Tensor) and x.requires_grad and x.is_leaf)


def _held(holder: Mapping, prefix: str, around: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each value with its path, then whatever it holds if it is a list, a tuple or a dict."""
    for key, value in holder.items():
        yield f"{prefix}{key}", value
        if isinstance(value, _CONTAINERS) and id(value) not in around:
            items = enumerate(value) if not isinstance(value, dict) else value.items()
            inner = {key: x for key, x in items if type(x) not in _PLAIN}
            yield from _held(inner, f"{prefix}{key}.", (*around, id(value)))
        elif isinstance(value, set) and any(isinstance(x, (Module, Parameter)) for x in value):
            raise TypeError(f"{prefix}{key} is a set, which has no order to save or train by. Use a list or a dict.")


def _members(module: Module, prefix: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    for path, value in _held(module.named_attributes(), prefix):
        # A generator is known by name, since importing np.random is slow.
        if (isinstance(value, (Tensor, Module)) or type(value).__name__ == "Generator") and id(value) not in seen:
            seen.add(id(value))
            yield path, value
            if isinstance(value, Module):
                yield from _members(value, f"{path}.", seen)


def is_setting(value: object) -> bool:
    """Whether an attribute is a plain option, such as a stride or a pair of betas."""
    return all(isinstance(x, (int, float, str)) for x in (value if isinstance(value, tuple) else [value]))


def _outline(module: Module, label: str, shown: set[int]) -> list[str]:
    """A line with the module's shapes, settings and size, then those of its layers, indented."""
    fields, lines = [], []
    for name, value in _held(module.named_attributes(), ""):
        if isinstance(value, Module) and id(value) not in shown:
            shown.add(id(value))
            lines += _outline(value, f"{name}: ", shown)
        elif isinstance(value, Module):
            lines.append(f"{name}: the same {type(value).__name__} as above")
        elif _is_parameter(value):
            fields.append(f"{name}={value.shape}{' tied' * (id(value) in shown)}")
            shown.add(id(value))
        elif name.isdigit() and callable(value):
            lines.append(f"{name}: {getattr(value, '__name__', value)}")
        elif name.isidentifier() and name != "training" and name[0] != "_" and is_setting(value):
            fields.append(f"{name}={value!r}")
    head = f"{label}{type(module).__name__}({', '.join(fields)})"
    if parameters := module.parameters():
        total, frozen = sum(p.size for p in parameters), sum(p.size for p in parameters if not p.requires_grad)
        head += f"  # {total:,} parameter{'s' * (total != 1)}" + f", {frozen:,} frozen" * bool(frozen)
    return [head, *(f"  {line}" for line in lines)]
