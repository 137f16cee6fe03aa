"""Losses. Each takes `(prediction, target)`, and never broadcasts one against the other.

The plain mean, which is the default, is one fused op. Any other option builds each sample's loss, and then reduces.
"""

import warnings
from collections.abc import Callable
from typing import Literal

import numpy as np

from autograd import Primitive, Tensor
from nn.layers.activations import (
    ARRAY_TYPES,
    Array,
    counting,
    floats,
    in_float32,
    log_softmax,
    log_softmax_op,
    sigmoid,
    softplus,
)

Reduction = Literal["mean", "sum", "none"]
_ORDER = "The arguments look swapped: the order is (prediction, target)."


def _matching(name: str, prediction: Array, target: Array) -> tuple[Array, Array]:
    prediction, target = floats(prediction), floats(target)
    if prediction.shape != target.shape:
        rows = ", ".join(map(str, (-1, *prediction.shape[1:]))) if prediction.shape else "()"
        reshape = f"Use np.asarray(target).reshape({rows})"  # a pandas column has no reshape of its own
        fix = reshape if prediction.size == target.size else "Give each output a target"
        raise ValueError(
            f"{name}: the prediction has shape {prediction.shape} and the target {target.shape}. They must "
            f"match, since broadcasting would compare every prediction with every target. {fix}."
        )
    if not prediction.size:
        raise ValueError(f"{name}: the batch is empty, with shape {prediction.shape}. Check how it was sliced.")
    return prediction, target if target.dtype is prediction.dtype else target.astype(prediction.dtype, copy=False)


def _numbers(x: Array) -> np.ndarray:
    return np.asarray(x.detach() if isinstance(x, Tensor) else x)


def _refuse_first(bad: Array, values: Array, message: str) -> ValueError:
    place = tuple(np.argwhere(np.atleast_1d(_numbers(bad)))[0])
    return ValueError(message.format(f"row {place[0]} has {np.atleast_1d(_numbers(values))[place]}"))


def _is_learned(x: Array) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


def _check_probabilities(x: Array, message: str, is_target: bool = True) -> None:
    bad = ~((x >= 0) & (x <= 1)) if is_target else (x < 0) | (x > 1)  # a NaN prediction gives a NaN loss
    if np.count_nonzero(bad):
        raise _refuse_first(bad, x, f"{message} {_ORDER}" if is_target and _is_learned(x) else message)


def _loss(op: Callable[..., Array], prediction: Array, target: Array) -> Tensor:
    return op(prediction, target) if prediction.itemsize > 2 else in_float32(op, prediction, target)


def _reduced(losses: Array, reduction: Reduction, count: Array = None) -> Array:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    if reduction == "mean":
        return np.sum(losses) / (losses.size if count is None else count)
    return np.sum(losses) if reduction == "sum" else losses


def _weighted(x: Array, weight: Array, name: str = "weight") -> Array:
    """`x * weight`, if there is a weight. It may broadcast to the shape of `x`, but not enlarge it."""
    if weight is None:
        return x
    weight = floats(weight).astype(x.dtype, copy=False)
    if weight.ndim > x.ndim or any(n not in (1, m) for n, m in zip(weight.shape[::-1], x.shape[::-1], strict=False)):
        raise ValueError(f"{name} has shape {weight.shape}, which does not broadcast to {x.shape}. Reshape it.")
    if np.count_nonzero(bad := ~((weight >= 0) & (weight < np.inf))):
        raise _refuse_first(bad, weight, name + " must be finite and at least 0, but {}.")
    return x * weight


def _times_log(share: Array, log_p: Array) -> Array:
    """`share * log_p`, in which 0 times log 0 is 0."""
    return share * np.where((share != 0) | (log_p != -np.inf), log_p, 0)


def _mean(x: Array) -> Array:
    return np.add.reduce(x, None) / x.size


def _mean_squared_error(prediction: Array, target: Array) -> Array:
    error = (prediction - target).ravel()
    return error.dot(error) / error.size if error.size <= 1024 else _mean(error * error)


mse_op = Primitive(
    _mean_squared_error,
    lambda g, out, prediction, target: g * (2 / target.size) * (prediction - target),
    lambda g, out, prediction, target: g * (2 / target.size) * (target - prediction),
    name="mse_loss",
    inline=True,
)


def mse_loss(prediction: Array, target: Array, *, reduction: Reduction = "mean") -> Tensor:
    """The mean squared difference."""
    op = mse_op if reduction == "mean" else lambda p, y: _reduced(np.square(p - y), reduction)
    return _loss(op, *_matching("mse_loss", prediction, target))


@np.errstate(divide="ignore")
def _logs(p: Array) -> tuple[Array, Array]:
    """log p and log(1 - p), no lower than -100, so that a certain mistake has a finite cost."""
    return np.maximum(np.log(p), -100), np.maximum(np.log1p(-p), -100)


def _bce_forward(p: Array, y: Array, each: bool = False) -> Array:
    log_yes, log_no = _logs(p)
    log_likelihood = y * log_yes + (1 - y) * log_no
    return -log_likelihood if each else -_mean(log_likelihood)


def _bce_slope(g: Array, out: Array, p: Array, y: Array, each: bool = False) -> Array:
    variance = p * (1 - p)
    return (g if each else g / y.size) * (p - y) / np.where(variance < np.finfo(p.dtype).tiny, 1e-12, variance)


def _bce_of_logits(z: Array, y: Array) -> Array:
    wrongness = (z > 0) - y  # if it is 0, even an infinite logit costs nothing
    return _mean(np.where(wrongness == 0, 0, z) * wrongness + np.log1p(np.exp(-np.abs(z))))


bce_op = Primitive(
    _bce_forward,
    _bce_slope,
    lambda g, out, p, y, each=False: (-g if each else -g / y.size) * np.subtract(*_logs(p)),
    name="binary_cross_entropy",
    inline=True,
)
bce_with_logits_op = Primitive(
    _bce_of_logits,
    lambda g, out, z, y: g / y.size * (sigmoid(z) - y),
    lambda g, out, z, y: -g / y.size * z,
    name="binary_cross_entropy_with_logits",
    inline=True,
)
_BAD_TARGET = ": targets must lie between 0 and 1, but {}. Label the classes 0 and 1; for more, use cross_entropy."
_BAD_PREDICTION = (
    "binary_cross_entropy: predictions must be probabilities, but {}. "
    "End the model with a sigmoid, or use binary_cross_entropy_with_logits."
)


def binary_cross_entropy(
    prediction: Array, target: Array, *, weight: Array = None, reduction: Reduction = "mean"
) -> Tensor:
    """For probabilities. Where the model can leave its sigmoid out, prefer the version with logits."""
    p, y = _matching(bce_op.name, prediction, target)
    _check_probabilities(p, _BAD_PREDICTION, is_target=False)
    _check_probabilities(y, bce_op.name + _BAD_TARGET)
    if isinstance(y, Tensor) and y.requires_grad and not _is_learned(p) and not np.count_nonzero(p * (1 - p)):
        warnings.warn(f"{bce_op.name}: every prediction is 0 or 1, and only the target learns. {_ORDER}", stacklevel=2)
    if weight is None and reduction == "mean":
        return _loss(bce_op, p, y)
    return _loss(lambda p, y: _reduced(_weighted(bce_op(p, y, each=True), weight), reduction), p, y)


def binary_cross_entropy_with_logits(
    prediction: Array, target: Array, *, weight: Array = None, pos_weight: Array = None, reduction: Reduction = "mean"
) -> Tensor:
    """A sigmoid and binary cross-entropy in one, exact however large the logits are.

    `weight` scales each loss, and `pos_weight` only the part that a target of 1 incurs.
    """
    z, y = _matching(bce_with_logits_op.name, prediction, target)
    _check_probabilities(y, bce_with_logits_op.name + _BAD_TARGET)
    if weight is None and pos_weight is None and reduction == "mean":
        return _loss(bce_with_logits_op, z, y)

    def unfused(z: Array, y: Array) -> Array:
        yes, no = _times_log(_weighted(y, pos_weight, "pos_weight"), -softplus(-z)), _times_log(1 - y, -softplus(z))
        return _reduced(_weighted(-yes - no, weight), reduction)

    return _loss(unfused, z, y)


# The rule for the logits already includes the step through log_softmax, so `log_p` has none.
cross_entropy_op = Primitive(
    lambda logits, log_p, one_hot: np.add.reduce(np.where(one_hot, log_p, 0), None) / -_rows(log_p),
    lambda g, out, logits, log_p, one_hot: (np.exp(log_p) - one_hot) * (g / _rows(log_p)),
    None,
    None,
    name="cross_entropy",
    inline=True,
)


def _rows(logits: Array) -> int:
    return logits.size // logits.shape[-1]


def cross_entropy(
    prediction: Array,
    target: Array,
    *,
    weight: Array = None,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """For logits shaped `(..., classes)`. Targets are class numbers `(...)`, or probabilities.

    `weight` has a number for each class, and rows labelled `ignore_index` count for nothing.
    """
    logits = floats(prediction)
    labels = target if isinstance(target, ARRAY_TYPES) else np.asarray(target)
    shape = logits.shape
    if logits.itemsize == 2:
        return in_float32(cross_entropy, logits, labels, weight=weight, ignore_index=ignore_index, reduction=reduction)
    if not shape or shape[-1] < 2 or 0 in shape:
        fix = _ORDER if _is_learned(labels) else "For a single output, use binary_cross_entropy_with_logits."
        raise ValueError(f"cross_entropy needs a logit for each class, shaped (rows, classes), not {shape}. {fix}")
    if labels.dtype.kind not in "iubf":
        raise TypeError("cross_entropy: labels must be class numbers. np.unique(y, return_inverse=True) makes them.")
    if weight is not None and np.shape(weight) != shape[-1:]:
        raise ValueError(
            f"cross_entropy: weight needs a number for each of {shape[-1]} classes, not shape {np.shape(weight)}."
        )
    if ignore_index is not None and (not isinstance(ignore_index, (int, np.integer)) or labels.shape == shape):
        raise TypeError(
            "cross_entropy: ignore_index must be a whole number, and the targets class numbers. "
            "Among probabilities, a row of zeros costs nothing."
        )
    if labels.shape == shape:
        return _soft_cross_entropy(*_matching("cross_entropy", logits, labels), weight, reduction)
    if labels.shape != shape[:-1]:
        is_swapped = labels.shape[:-1] == shape and labels.shape[-1] > 1
        fix = _ORDER if is_swapped else "Give one class number a row; np.ravel(target) makes that of a column."
        raise ValueError(
            f"cross_entropy: logits of shape {shape} need labels of shape {shape[:-1]}, not {labels.shape}. {fix}"
        )
    one_hot = labels[..., None] == counting(shape[-1])
    if weight is None and ignore_index is None and reduction == "mean" and np.count_nonzero(one_hot) == labels.size:
        return cross_entropy_op(logits, log_softmax_op(logits, axis=-1), one_hot)
    unknown = ~one_hot.any(-1)
    if ignore_index is not None:
        kept = labels != ignore_index
        unknown, one_hot = unknown & kept, one_hot & kept[..., None]
        logits = np.where(kept[..., None], logits, 0)  # so that even a NaN in an ignored row goes nowhere
    if np.count_nonzero(unknown):
        message = f"cross_entropy: labels must be whole numbers from 0 to {shape[-1] - 1}, but {{}}. "
        fix = "Count classes from 0, and give each an output. To skip a label, pass it as ignore_index."
        raise _refuse_first(unknown, labels, message + fix)
    shares = _weighted(one_hot.astype(logits.dtype), weight)
    total = np.sum(shares)  # where nothing counts, the mean is 0 / 1 rather than NaN
    return _reduced(_row_losses(logits, shares), reduction, total + (total == 0))


def _row_losses(logits: Array, shares: Array) -> Array:
    return 0 - np.sum(_times_log(shares, log_softmax(logits)), -1)  # a bare minus would make -0.0 of an ignored row


def _soft_cross_entropy(logits: Array, target: Array, weight: Array, reduction: Reduction) -> Array:
    _check_probabilities(target, "cross_entropy: targets shaped like the logits must be probabilities, but {}.")
    shares = _weighted(target, weight)
    if reduction == "mean":  # over the rows, whatever their weights, as in PyTorch
        return np.sum(_times_log(shares, log_softmax(logits))) / -_rows(logits)
    return _reduced(_row_losses(logits, shares), reduction)
