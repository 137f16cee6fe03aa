"""`Module`, which finds its parameters by walking its attributes, and `Parameter`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from autograd import Block, Tensor


class Parameter(Tensor):
    """A Tensor that a module learns. Set `requires_grad = False` to freeze it."""

    __slots__ = ()

    def __init__(
        self, data: Any, requires_grad: bool = True, *, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        super().__init__(data.detach() if isinstance(data, Tensor) else data, requires_grad, dtype=dtype, name=name)


class Module(Block):
    """A layer or a network. Assign its parameters and layers as attributes, and define `forward`."""

    training = True

    def named_members(self) -> Iterator[tuple[str, Any]]:
        """Each module, Tensor and random generator inside, once, with its dotted path."""
        return _members(vars(self), "", {id(self)})

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module, under the path "", and all those inside it."""
        return [("", self), *((path, x) for path, x in self.named_members() if isinstance(x, Module))]

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        return [(path, x) for path, x in self.named_members() if _is_parameter(x)]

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

    def _state(self) -> dict[str, Tensor]:
        tensors = {path: x for path, x in self.named_members() if isinstance(x, Tensor)}
        return {path: x for path, x in tensors.items() if _is_parameter(x) or not x.requires_grad}

    def state_dict(self) -> dict[str, np.ndarray]:
        """Copies of the parameters and of the constant Tensors, such as running statistics."""
        return {path: tensor.numpy() for path, tensor in self._state().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take on `state`: all of it or, if anything does not fit, none."""
        load_state(self._state(), state)


def load_state(tensors: Mapping[str, Tensor], state: Mapping[str, Any]) -> None:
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
    for key, array in arrays.items():
        tensors[key].data = array


def _is_parameter(x: Any) -> bool:
    return isinstance(x, Parameter) or (isinstance(x, Tensor) and x.node is not None and x.node.op is None)


def _members(holder: Mapping[Any, Any], prefix: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    for key, value in holder.items():
        if type(value) in (int, float, bool, str) or id(value) in seen:
            continue
        if isinstance(value, Tensor):
            seen.add(id(value))
            yield f"{prefix}{key}", value
        elif isinstance(value, Module):
            seen.add(id(value))
            yield f"{prefix}{key}", value
            yield from _members(vars(value), f"{prefix}{key}.", seen)
        elif isinstance(value, list | tuple | dict):
            seen.add(id(value))
            yield from _members(value if isinstance(value, dict) else dict(enumerate(value)), f"{prefix}{key}.", seen)
        elif type(value).__name__ == "Generator":  # by name, since importing np.random is slow
            seen.add(id(value))
            yield f"{prefix}{key}", value
