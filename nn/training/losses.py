"""Losses. Each takes `(prediction, target)`, returns the mean, and never broadcasts."""

import warnings

import numpy as np

from autograd import Primitive, Tensor
from nn.layers.activations import Array, counting, floats, in_float32, log_softmax, log_softmax_op, sigmoid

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
    return prediction, target if target.dtype == prediction.dtype else target.astype(prediction.dtype)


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


def _loss(op: Primitive, prediction: Array, target: Array) -> Tensor:
    return op(prediction, target) if prediction.itemsize > 2 else in_float32(op, prediction, target)


def _mean(x: Array) -> Array:
    return np.add.reduce(x, None) / x.size


def _mean_squared_error(prediction: Array, target: Array) -> Array:
    error = (prediction - target).ravel()
    return error.dot(error) / error.size if error.size <= 1024 else _mean(error * error)


_mse = Primitive(
    _mean_squared_error,
    lambda g, out, prediction, target: g * (2 / target.size) * (prediction - target),
    lambda g, out, prediction, target: g * (2 / target.size) * (target - prediction),
    name="mse_loss",
    inline=True,
)


def mse_loss(prediction: Array, target: Array) -> Tensor:
    """The mean squared difference."""
    return _loss(_mse, *_matching("mse_loss", prediction, target))


@np.errstate(divide="ignore")
def _logs(p: Array) -> tuple[Array, Array]:
    """log p and log(1 - p), no lower than -100, so that a certain mistake has a finite cost."""
    return np.maximum(np.log(p), -100), np.maximum(np.log1p(-p), -100)


def _bce_forward(p: Array, y: Array) -> Array:
    log_yes, log_no = _logs(p)
    return -_mean(y * log_yes + (1 - y) * log_no)


def _bce_slope(g: Array, out: Array, p: Array, y: Array) -> Array:
    variance = p * (1 - p)
    return g / y.size * (p - y) / np.where(variance < np.finfo(p.dtype).tiny, 1e-12, variance)


def _bce_of_logits(z: Array, y: Array) -> Array:
    wrongness = (z > 0) - y  # if it is 0, even an infinite logit costs nothing
    return _mean(np.where(wrongness == 0, 0, z) * wrongness + np.log1p(np.exp(-np.abs(z))))


_bce = Primitive(
    _bce_forward,
    _bce_slope,
    lambda g, out, p, y: -g / y.size * np.subtract(*_logs(p)),
    name="binary_cross_entropy",
    inline=True,
)
_bce_with_logits = Primitive(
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


def binary_cross_entropy(prediction: Array, target: Array) -> Tensor:
    """For probabilities. Where the model can leave its sigmoid out, prefer the version with logits."""
    p, y = _matching(_bce.name, prediction, target)
    _check_probabilities(p, _BAD_PREDICTION, is_target=False)
    _check_probabilities(y, _bce.name + _BAD_TARGET)
    if isinstance(y, Tensor) and y.requires_grad and not _is_learned(p) and not np.count_nonzero(p * (1 - p)):
        warnings.warn(f"{_bce.name}: every prediction is 0 or 1, and only the target learns. {_ORDER}", stacklevel=2)
    return _loss(_bce, p, y)


def binary_cross_entropy_with_logits(prediction: Array, target: Array) -> Tensor:
    """A sigmoid and binary cross-entropy in one, exact however large the logits are."""
    z, y = _matching(_bce_with_logits.name, prediction, target)
    _check_probabilities(y, _bce_with_logits.name + _BAD_TARGET)
    return _loss(_bce_with_logits, z, y)


# The rule for the logits already includes the step through log_softmax, so `log_p` has none.
_cross_entropy = Primitive(
    lambda logits, log_p, one_hot: np.add.reduce(np.where(one_hot, log_p, 0), None) / -_rows(log_p),
    lambda g, out, logits, log_p, one_hot: (np.exp(log_p) - one_hot) * (g / _rows(log_p)),
    None,
    None,
    name="cross_entropy",
    inline=True,
)


def _rows(logits: Array) -> int:
    return logits.size // logits.shape[-1]


def cross_entropy(prediction: Array, target: Array) -> Tensor:
    """For logits shaped `(..., classes)`. Targets are class numbers `(...)`, or probabilities."""
    logits = floats(prediction)
    labels = target if isinstance(target, (Tensor, np.ndarray)) else np.asarray(target)
    shape = logits.shape
    if logits.itemsize == 2:
        return in_float32(cross_entropy, logits, labels)
    if not shape or shape[-1] < 2 or 0 in shape:
        fix = _ORDER if _is_learned(labels) else "For a single output, use binary_cross_entropy_with_logits."
        raise ValueError(f"cross_entropy needs a logit for each class, shaped (rows, classes), not {shape}. {fix}")
    if labels.dtype.kind not in "iubf":
        raise TypeError("cross_entropy: labels must be class numbers. np.unique(y, return_inverse=True) makes them.")
    if labels.shape == shape:
        return _soft_cross_entropy(*_matching("cross_entropy", logits, labels))
    if labels.shape != shape[:-1]:
        is_swapped = labels.shape[:-1] == shape and labels.shape[-1] > 1
        fix = _ORDER if is_swapped else "Give one class number a row; np.ravel(target) makes that of a column."
        raise ValueError(
            f"cross_entropy: logits of shape {shape} need labels of shape {shape[:-1]}, not {labels.shape}. {fix}"
        )
    one_hot = labels[..., None] == counting(shape[-1])
    if np.count_nonzero(one_hot) != labels.size:
        message = f"cross_entropy: labels must be whole numbers from 0 to {shape[-1] - 1}, but {{}}. "
        raise _refuse_first(~one_hot.any(-1), labels, message + "Count classes from 0, and give each an output.")
    return _cross_entropy(logits, log_softmax_op(logits, axis=-1), one_hot)


def _soft_cross_entropy(logits: Array, target: Array) -> Array:
    _check_probabilities(target, "cross_entropy: targets shaped like the logits must be probabilities, but {}.")
    log_p = log_softmax(logits)
    possible = (target != 0) | (log_p != -np.inf)
    return np.sum(target * np.where(possible, log_p, 0)) / -_rows(logits)
