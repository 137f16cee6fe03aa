"""Turning what users hand to `fit` into arrays, and refusing bad rows before any training."""

import bisect
import contextlib
import numbers
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd import no_grad
from nn.layers.activations import Array
from nn.layers.module import Module

Loss = Callable[[Array, Array], Array]
Table = Any  # what users keep their rows in: an array, a list or a data frame


@contextlib.contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Train or evaluate for a while. A part that a training model keeps in eval mode stays there."""
    before = [(module, module.training) for _, module in model.named_modules()]
    try:
        if not (training and model.training):
            model.train(training)
        yield
    finally:
        for module, was_training in before:
            module.training = was_training


@contextlib.contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """Run the model and leave no trace: no graph, no running statistics, no random numbers used up."""
    states = [(rng, rng.bit_generator.state) for _, rng in model.named_generators()]
    try:
        with in_mode(model, False), no_grad(), np.errstate(all="ignore"):
            yield
    finally:
        for rng, state in states:
            rng.bit_generator.state = state


def dtype_of(model: Module) -> np.dtype:
    return next((p.dtype for p in model.parameters() if p.dtype.kind == "f"), np.dtype(float))


class Rows:
    """Data that is cast a batch at a time, so that a large file of bytes never has to fit in memory as floats."""

    def __init__(self, array: np.ndarray, dtype: np.dtype) -> None:
        self.array, self.dtype, self.shape = array, dtype, array.shape

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        may_take = not isinstance(rows, slice) and self.array.flags.c_contiguous  # quicker, and otherwise far slower
        return np.ascontiguousarray(self.array.take(rows, 0) if may_take else self.array[rows], self.dtype)  # type: ignore[arg-type]


def as_rows(model: Module, X: Table, y: Table, names: tuple[str, str] = ("X", "y")) -> tuple[Rows, Rows]:
    """Finite arrays of one length, in the model's dtype. Labels, and inputs used as indices, stay integers."""
    dtype = dtype_of(model)
    if _are_misaligned(X, y):
        message = f"{names[0]} and {names[1]} have the same index in different orders, but rows pair up by position."
        warnings.warn(f"{message} Use y.loc[X.index], or y.to_numpy() if the order is right.", stacklevel=3)
    X, y = _numbers(X, names[0], dtype), _numbers(y, names[1], dtype)
    if len(X) != len(y):
        raise ValueError(
            f"{names[0]} has {len(X)} rows but {names[1]} has {len(y)} (shapes {X.shape} and {y.shape}), so row "
            f"{min(len(X), len(y))} has no partner. Give one sample a row, and each its target."
        )
    are_indices = X.dtype.kind != "f" and _are_indices(model, X[:2].astype(dtype))
    return Rows(X, X.dtype if are_indices else dtype), Rows(y, dtype if y.dtype.kind == "f" else y.dtype)


def _are_misaligned(X: Table, y: Table) -> bool:
    """An index that counts from 0 proves nothing: a Series made from an array gets one whatever its order."""
    if not (hasattr(X, "iloc") and hasattr(y, "iloc")) or X.index.equals(y.index):
        return False
    labels = list(X.index), list(y.index)
    return len(X) == len(y) and set(labels[0]) == set(labels[1]) and list(range(len(X))) not in labels


def check_columns(training: Table, held_out: Table, name: str) -> None:
    if hasattr(training, "columns") and hasattr(held_out, "columns"):
        for ours, theirs in zip(training.columns, held_out.columns, strict=False):  # another width is refused later
            if str(ours) != str(theirs):
                raise ValueError(
                    f"validation {name} has column {theirs!r} where {name} has {ours!r}, and columns are read by "
                    f"position. Use {name}_val[{name}.columns]."
                )


def _are_indices(model: Module, floats: np.ndarray) -> bool:
    """Whether the model looks its inputs up, as an Embedding does, and so refuses them as floats."""
    try:
        with evaluating(model), contextlib.suppress(ValueError):  # the first real batch will report it
            model(floats)
    except (IndexError, TypeError):
        return True
    return False


def _numbers(data: Table, name: str, dtype: np.dtype) -> np.ndarray:
    if isinstance(data, np.ndarray) and type(data) is not np.ndarray and np.ma.is_masked(data):
        data = data.astype(float).filled(np.nan)  # type: ignore[attr-defined]
    try:
        array = np.asarray(data)
    except ValueError:
        shapes = [np.shape(row) for row in data]
        row = next(i for i, shape in enumerate(shapes) if shape != shapes[0])
        raise ValueError(
            f"{name}: row {row} has shape {shapes[row]}, but row 0 has {shapes[0]}. Pad the rows to one size."
        ) from None
    if not array.ndim or not array.size:
        what = f"is empty, with shape {array.shape}" if array.ndim else f"is a {type(data).__name__}"
        raise ValueError(f"{name} {what}. Give a dense array, a list or a data frame, with one sample a row.")
    if array.dtype.kind not in "fiub":
        # As objects, or one word would make text of every number.
        array = _unboxed(np.array(data, object) if array.dtype.kind == "U" else array, data, name)
    rows = max(1_000_000 // array[0].size, 1)  # at a time
    for start in range(0, len(array), rows) if array.dtype.kind == "f" else ():
        with np.errstate(over="ignore"):
            finite = np.isfinite(array[start : start + rows].astype(dtype, copy=False))
        if not finite.all():
            place = np.unravel_index(start * array[0].size + finite.argmin(), array.shape)
            value = "NaN" if np.isnan(array[place]) else array[place]
            raise ValueError(
                f"{name}: {_where(data, place)} has {value}, which is not a finite {dtype}. "
                "Drop the row or mend the value."
            )
    return array


def _unboxed(array: np.ndarray, data: Table, name: str) -> np.ndarray:
    """The numbers in an array of objects, which is what a frame of mixed columns gives."""
    from decimal import Decimal

    kinds, reals = set(map(type, array.flat)), (numbers.Real, np.bool_, Decimal)
    if bad := {kind for kind in kinds if not issubclass(kind, reals) or kind is np.timedelta64}:
        place, value = next((place, value) for place, value in np.ndenumerate(array) if type(value) in bad)
        raise ValueError(f"{name}: {_where(data, place)} has {value!r}, which is not a real number. {_cure(value)}")
    are_whole = all(issubclass(kind, (numbers.Integral, np.bool_)) for kind in kinds)
    return np.array(array.tolist()) if are_whole else array.astype(float)


def _cure(value: object) -> str:
    if isinstance(value, (np.ndarray, list, tuple)):
        return "Join a column of arrays into one with np.stack(column)."
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", value):
        return "It is text: convert it with .astype(float)."
    if isinstance(value, (np.datetime64, np.timedelta64)) or hasattr(value, "isoformat") or hasattr(value, "days"):
        return "Turn dates and durations into numbers, such as days since the first."
    return "Fill in missing values, and number the categories with np.unique(..., return_inverse=True)."


def _where(data: Table, place: tuple) -> str:
    row = f"row {place[0]}"
    if hasattr(data, "iloc") and (label := str(data.index[place[0]])) != str(place[0]):
        row += f" (index {label})"
    if len(place) != 2:
        return row
    return f"{row}, column {data.columns[place[1]] if hasattr(data, 'columns') else place[1]},"


def check_labels(model: Module, loss: Loss, X: Rows, y: Rows, batch_size: int, name: str) -> None:
    """Raise now what the model or the loss would raise at some later batch, naming the row in the data.

    If any label or index is out of range then the least or the greatest is, so one batch tries them all.
    """

    def refusal(last: int) -> Exception | None:
        suspects = [
            row
            for data in (X, y)
            if data is y or data.dtype.kind != "f"
            for row in _extreme_rows(data.array[: last + 1])
        ]
        rows = np.resize(suspects, max(len(suspects), min(batch_size, len(X))))
        try:
            loss(model(X[rows]), y[rows])
        except (ValueError, IndexError) as error:
            return error
        return None

    with evaluating(model):
        if refusal(len(X) - 1) is None:
            return
        row = bisect.bisect_left(range(len(X) - 1), True, key=lambda last: refusal(last) is not None)
        error = refusal(row)
    assert error
    message, renumbered = re.subn(r"\brow \d+", f"row {row}", str(error))
    if not (row or renumbered):
        error.add_note(f"This came from a batch of the {name}, whose shapes are {X.shape} and {y.shape}.")
        raise error
    raise ValueError(f"Row {row} of the {name} is refused. {message}") from None


def _extreme_rows(array: np.ndarray) -> list[int]:
    places = [array.argmin(), array.argmax()]
    if array.dtype.kind == "f":
        places.append((array != np.rint(array)).argmax())  # not a class number
    return [int(place) // array[0].size for place in places]
