"""`Module`, which finds its parameters by walking its attributes, and `Parameter`."""

from __future__ import annotations

import functools
import os
import warnings
from collections import Counter, UserList, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from dataclasses import is_dataclass
from types import MethodType, SimpleNamespace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from autograd import Block, Tensor, habits

ARRAYS = "arrays/"  # the start of an ndarray attribute's key. Any may be missing or new, since some are mere caches
_PLAIN = int, float, bool, str


class Parameter(Tensor):
    """A Tensor that a module learns. Set `requires_grad = False` to freeze it."""

    __slots__ = ()

    def __init__(
        self, data: object, requires_grad: bool = True, *, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        super().__init__(data.detach() if isinstance(data, Tensor) else data, requires_grad, dtype=dtype, name=name)


Forward = TypeVar("Forward", bound=Callable[..., Any])


def drawn_as_one(**rules: str) -> Callable[[Forward], Forward]:
    """Has pictures draw a layer as one card, with these rules. {g} is the gradient of its output, and {x} its input.

    They go on `forward`, so that a subclass with its own does not inherit them.
    """

    def mark(forward: Forward) -> Forward:
        vars(forward)["rules"] = rules
        return forward

    return mark


class Module(Block):
    """A layer or a network. Assign its parameters and layers as attributes, and define `forward`."""

    training = True
    fit = habits.Missing("fit", "To train it, call nn.fit(model, X, y, ...).")
    predict = habits.Missing("predict", "To predict, call the model itself: model(X).")

    def rules_in_words(self) -> dict[str, str] | None:
        return getattr(self.forward, "rules", None)

    def named_attributes(self) -> dict[str, object]:
        """Where to look for members, under the names that their paths take."""
        return vars(self)

    def named_members(self) -> Iterator[tuple[str, Any]]:
        """Each module, Tensor and random generator inside, once, with its dotted path."""
        found: dict[int, tuple[str, object]] = {id(self): ("", self)}
        taken: Counter[str] = Counter()
        for path, x, _, _ in places(self):
            is_generator = type(x).__name__ == "Generator"  # importing np.random is slow
            if (isinstance(x, (Tensor, Module)) or is_generator) and id(x) not in found:
                found[id(x)] = path + "'" * taken[path], x  # the keys 1 and "1" would have one path
                taken[path] += 1
        return iter(list(found.values())[1:])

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
        """Copies of the `state_tensors` as ndarrays, and of the ndarray attributes under "arrays/"."""
        arrays = {ARRAYS + path: x for path, x, _, _ in places(self) if _is_storable(x)}
        return copies(self.state_tensors() | arrays)

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Take on `state`: all of it or, if anything does not fit, none."""
        tensors = self.state_tensors()
        finishing(functools.partial(assign_state, self, tensors, checked_state(tensors, state), state))

    def __repr__(self) -> str:
        return "\n".join(_outline(self, "", {id(self)}))


habits.answer_on(Module, "model")


def _is_storable(x: object) -> bool:
    return (
        isinstance(x, np.ndarray | np.generic)
        and x.dtype.kind in "fciub"
        and x.dtype.char not in "gG"
        and not hasattr(x, "mask")
    )


def copies(state: Mapping[str, Tensor | np.ndarray]) -> dict[str, np.ndarray]:
    """In C order, since safetensors writes an array's memory as it lies."""
    return {key: np.array(x.numpy() if isinstance(x, Tensor) else x, order="C") for key, x in state.items()}


def finishing(assign: Callable[[], object]) -> None:
    """Do something that may safely be done twice, and see it through even if Ctrl-C comes in the middle."""
    try:
        assign()
    except KeyboardInterrupt:
        assign()
        raise


def assign_state(
    module: Module | None,
    tensors: Mapping[str, Tensor],
    checked: Mapping[str, np.ndarray],
    state: Mapping[str, ArrayLike],
) -> None:
    for key, array in checked.items():
        tensors[key].data = array
    if module is None:
        return
    found = {"": Place("", module, None, None)} | {place.path: place for place in places(module)}
    for key in sorted((key for key in state if key.startswith(ARRAYS)), key=lambda key: (len(key), key)):
        path, array = key.removeprefix(ARRAYS), np.array(state[key])
        old = found[path].value if path in found else None
        is_same = isinstance(old, np.ndarray) and old.dtype == array.dtype and np.array_equal(old, array)
        if is_same or not isinstance(old, np.ndarray | np.generic | float | int | None):
            continue
        if not _put(found, path, array if isinstance(old, np.ndarray) or array.ndim else array[()]):
            warnings.warn(f"The saved array {path} has no place in this model, and is left out.", stacklevel=4)


def _put(found: dict[str, Place], path: str, value: object) -> bool:
    """Put `value` at `path`, if there is a way. What was there may be the user's own data, so it is not written to."""
    above, _, name = path.rpartition(".")
    _, _, holder, key = found.get(path) or Place(path, None, None, int(name) if name.isdigit() else name)
    if holder is None or isinstance(holder, tuple):
        holder = found[above].value if above in found else None
    if key == 0 and holder is None and _put(found, above, []):
        holder = found[above].value
    if isinstance(holder, MutableMapping):
        holder[key] = value
    elif isinstance(holder, MutableSequence | tuple) and isinstance(key, int) and key <= len(holder):
        if isinstance(holder, tuple):
            return _put(found, above, getattr(holder, "_make", tuple)([*holder[:key], value, *holder[key + 1 :]]))
        holder.append(value) if key == len(holder) else holder.__setitem__(key, value)
    elif isinstance(holder, (Module, SimpleNamespace)) or is_dataclass(holder):
        object.__setattr__(holder, str(key), value)
    else:
        return False
    found[path] = Place(path, value, holder, key)
    return True


def checked_state(tensors: Mapping[str, Tensor], state: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """`state` as arrays that fit `tensors`, or an error that lists all that does not."""
    if isinstance(state, (str, os.PathLike)):
        raise TypeError("load_state_dict takes a dict of arrays. For a file, use nn.load(path, model).")
    missing, unexpected = [key for key in tensors if key not in state], [key for key in state if key not in tensors]
    unexpected = [key for key in unexpected if not key.startswith(ARRAYS)]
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


class Place(NamedTuple):
    """A value, its dotted path, and where it is kept: `holder[key]`, or an attribute `key` of `holder`."""

    path: str
    value: Any
    holder: Any
    key: Any


def _contents(path: str, value: object) -> Iterable[tuple[object, object]]:
    """What a plain container holds."""
    if isinstance(value, set) and any(isinstance(x, (Module, Parameter)) for x in value):
        raise TypeError(f"{path} is a set, which has no order to save or train by. Use a list or a dict.")
    return (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, (list, tuple, deque))
        else ()
    )


def _hidden_contents(value: Any) -> Iterable[tuple[object, object]]:
    """What any other mapping or record holds, and what a wrapped function calls. A wrapper adds nothing to a path."""
    if isinstance(value, (Mapping, UserList)) and not isinstance(value, dict):
        return value.items() if isinstance(value, Mapping) else enumerate(value)
    if isinstance(value, SimpleNamespace) or (is_dataclass(type(value)) and not isinstance(value, Module)):
        return [
            (name, getattr(value, name, None)) for name in getattr(value, "__dataclass_fields__", None) or vars(value)
        ]
    if isinstance(value, functools.partial):
        return [(None, value.func), *enumerate(value.args), *value.keywords.items()]
    if isinstance(value, MethodType):
        return [(None, value.__self__)]
    return [(None, value.__wrapped__)] if "__wrapped__" in getattr(value, "__dict__", ()) else ()


def places(module: Module, deep: bool = True, wrapped: bool = True) -> Iterator[Place]:
    """All that a module holds, in order of definition. What is wrapped comes last, so that it takes no other's path."""
    seen, hidden = {id(module)}, deque[tuple[str, object]]()

    def visit(prefix: str, holder: object, items: Iterable[tuple[object, object]]) -> Iterator[Place]:
        for key, value in items:
            if type(value) in _PLAIN and not isinstance(holder, Module):
                continue
            path = prefix[:-1] if key is None and not isinstance(holder, Mapping) else f"{prefix}{key}"
            yield Place(path, value, holder, key)
            if id(value) not in seen and (deep or not isinstance(value, Module)):
                seen.add(id(value))
                hidden.append((path, value))
                inner = value.named_attributes().items() if isinstance(value, Module) else _contents(path, value)
                yield from visit(f"{path}.", value, inner)

    yield from visit("", module, module.named_attributes().items())
    while hidden and wrapped:
        path, value = hidden.popleft()
        yield from visit(f"{path}.", value, _hidden_contents(value))


def plainly_held(module: Module) -> set[str]:
    return {place.path for place in places(module, wrapped=False)}


def is_setting(value: object) -> bool:
    """Whether an attribute is a plain option, such as a stride or a pair of betas."""
    return all(isinstance(x, (int, float, str)) for x in (value if isinstance(value, tuple) else [value]))


def _outline(module: Module, label: str, shown: set[int]) -> list[str]:
    """A line with the module's shapes, settings and size, then those of its layers, indented."""
    fields, lines = [], []
    for name, value, _, _ in places(module, deep=False):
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
