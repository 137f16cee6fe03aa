"""`gradcheck`: compare the engine's gradients with central differences."""

import functools
import inspect
from collections.abc import Mapping, Sequence

import numpy as np

from autograd.engine.blocks import Block
from autograd.engine.dispatch import Function
from autograd.engine.interpreters import Nested
from autograd.engine.modes import no_grad, run_with
from autograd.engine.storage import Storage
from autograd.engine.trees import leaves
from autograd.graph import Array, Options, recording
from autograd.ops.complexes import from_parts
from autograd.tensor import Primitive, Tensor
from autograd.transforms.checking.blame import blame
from autograd.transforms.checking.differences import ROUNDING, compare
from autograd.transforms.derivatives import vjp

SEED = -2.0  # not 1, so that a rule that forgets `g` is caught


class _Substituting(Nested):
    """Puts other Tensors in the place of some, wherever those are used. So a model is never written to."""

    def __init__(self, instead: Mapping[int, Tensor]) -> None:
        super().__init__()
        self.instead = instead

    def apply(self, op: Primitive, args: Sequence[object], kwargs: Options) -> Array:
        return self.outer.apply(op, [self.instead.get(id(x), x) for x in args], kwargs)

    def storage_of(self, tensor: Tensor) -> Storage:
        return self.outer.storage_of(self.instead.get(id(tensor), tensor))


def gradcheck(f: Function, *arrays: Array, rtol: float = 1e-5, atol: float = 0.0) -> bool:
    """Check the derivative of every output of `f` for every element of `arrays`, or raise AssertionError.

    A model, or a list of parameters, may stand among the arrays. `f` takes them all as its arguments, or takes none.
    The check runs on float64 copies, in which a complex number is a last axis of two. Booleans are left as they are.

    >>> gradcheck(lambda x, w: np.tanh(x @ w), [[1, 2]], [[0.1], [0.2]])
    True
    """
    inside = [_members(k, array) for k, array in enumerate(arrays)]
    members = {id(x): (name, x) for each in inside for name, x in each}
    buffers = [x for _, x in members.values() if not x.requires_grad]
    checked = [(f"argument {k}", x) for k, x in enumerate(arrays) if not inside[k]]
    count = len(checked)
    checked += [(name, x) for name, x in members.values() if x.requires_grad]
    points = [x.numpy() if isinstance(x, Tensor) else Tensor(x).numpy() for _, x in checked]
    variables = {k: _in_parts(point).astype(np.float64) for k, point in enumerate(points) if point.dtype != bool}
    if not variables:
        raise TypeError("gradcheck needs the numbers to check at: gradcheck(f, x, y), or gradcheck(f, model).")
    takes_none = _takes_no_arguments(f)
    if takes_none and not all(isinstance(x, Tensor) for _, x in checked):
        raise TypeError("f takes no arguments, so it can't be handed the arrays. Have it take them, or use Tensors.")

    def outputs(chosen: Mapping[int, Array]) -> list[Tensor]:
        chosen = {k: from_parts(x[..., 0], x[..., 1]) if points[k].dtype.kind == "c" else x for k, x in chosen.items()}
        instead = {id(x): chosen[k] for k, (_, x) in enumerate(checked) if isinstance(x, Tensor) and k in chosen}
        instead |= {id(x): Tensor(x.numpy()) for x in buffers}  # such as BatchNorm's running mean
        plain = (chosen.get(k, points[k]) for k in range(count))
        given = [] if takes_none else [x if inside[k] else next(plain) for k, x in enumerate(arrays)]
        results = leaves(_Substituting(instead).run(f, *given))
        return [_in_parts(instead.get(id(y), y) if isinstance(y, Tensor) else Tensor(y)) for y in results]

    def flat(chosen: Mapping[int, Array]) -> Array:
        return np.concatenate(outputs(chosen), axis=None, dtype=np.float64)

    def moved(k: int, element: tuple[int, ...], value: float) -> np.ndarray:
        tensors = _tensors(variables)
        tensors[k].data[element] = value
        try:
            return _numbers(outputs(tensors))
        except (ValueError, ArithmeticError):  # a long step left f's domain
            return np.full(centre.shape, np.nan)

    with no_grad(), np.errstate(all="ignore"):
        centre, pullback = vjp(flat, variables)
        rows = [pullback(SEED * (np.arange(centre.size) == i))[0] for i in range(centre.size)]
        once, again = outputs(_tensors(variables)), outputs(_tensors(variables))
        if not np.allclose(_numbers(once), _numbers(again), rtol=1e-9, atol=ROUNDING, equal_nan=True):
            raise AssertionError(
                "f gave two results for the same arguments. Seed what is random in it, or call model.eval()."
            )
        precision = max([np.finfo(y.dtype).eps for y in again if y.dtype.kind == "f"], default=0.0)
        for k, point in variables.items():
            for element in np.ndindex(point.shape):
                ours = np.array([row[k][element] for row in rows]) / SEED
                along = functools.partial(moved, k, element)
                numeric, agree = compare(ours, along, point.item(element), precision * abs(centre), rtol, atol)
                for i in np.flatnonzero(~(agree & np.isfinite(centre))):
                    result = run_with(recording, True, flat, _tensors(variables, requires_grad=True))
                    raise AssertionError(
                        f"{checked[k][0]}, element {element}{_output_name(again, int(i))}: the rules give "
                        f"{ours[i]:.10g}, finite differences give {numeric[i]:.10g} (at {point[element]:.10g}, "
                        f"where f is {centre[i]:.10g}). {blame(result, rtol)}"
                        + " If this argument holds labels or indices, close over it."
                        * (points[k].dtype.kind not in "fc")
                    )
    return True


def _members(k: int, x: object) -> list[tuple[str, Tensor]]:
    """The Tensors of a model or of a list of parameters, with their names. A plain array has none."""
    if isinstance(x, Block):
        return [(f"parameter {name}", member) for name, member in x.named_members() if isinstance(member, Tensor)]
    if isinstance(x, list | tuple) and all(isinstance(member, Tensor) for member in x):
        return [(f"parameter {member.name or i} of argument {k}", member) for i, member in enumerate(x)]
    return []


def _takes_no_arguments(f: Function) -> bool:
    return inspect.isfunction(f) and not inspect.signature(f, follow_wrapped=False).parameters


def _in_parts(x: Array) -> Array:
    return np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x


def _tensors(points: dict[int, np.ndarray], requires_grad: bool = False) -> dict[int, Tensor]:
    return {k: Tensor(point, requires_grad) for k, point in points.items()}


def _numbers(outputs: list[Tensor]) -> np.ndarray:
    return np.concatenate([y.storage.read() for y in outputs], axis=None, dtype=np.float64)


def _output_name(outputs: list[Tensor], place: int) -> str:
    names = [
        (f", output {j}" if len(outputs) > 1 else "") + (f", output element {element}" if element else "")
        for j, y in enumerate(outputs)
        for element in np.ndindex(y.shape)
    ]
    return names[place]
