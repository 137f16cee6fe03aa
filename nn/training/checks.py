"""What `fit` checks before its first update."""

from __future__ import annotations

import functools
import warnings

import numpy as np

from autograd import Graph, Tensor
from nn.diagnosis.symptoms import broadcast_target
from nn.diagnosis.wiring import REGISTER, tensors_in, unlisted_parameters
from nn.layers.activations import Array, sigmoid_op, softmax_op
from nn.layers.basic import check_sizes
from nn.layers.module import Module
from nn.training.data import Loss, Rows
from nn.training.losses import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy
from nn.training.optim import Optimizer

CLASSIFYING = (cross_entropy, binary_cross_entropy, binary_cross_entropy_with_logits)
BUILT_IN = ((cross_entropy, softmax_op), (binary_cross_entropy_with_logits, sigmoid_op))  # what a loss applies itself


def check_arguments(
    model: object,
    loss: object,
    optimizer: object,
    epochs: int,
    batch_size: int | None,
    validation: object,
    callback: object,
) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"fit needs an nn.Module, such as nn.MLP([2, 8, 1]), not {model!r}.")
    if not callable(loss):
        raise TypeError(f"loss must be a function, such as nn.mse_loss or nn.cross_entropy, not {loss!r}.")
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer must be an nn.Optimizer, such as nn.Adam(model.parameters()), not {optimizer!r}.")
    if set(model.parameters()).isdisjoint(optimizer.params):
        raise ValueError("The optimizer holds none of this model's parameters. Build it from model.parameters().")
    if not any(p.requires_grad for p in optimizer.params):
        raise ValueError("Every parameter that the optimizer holds is frozen. Set requires_grad = True on some.")
    check_sizes("fit", least=0, epochs=epochs)
    if batch_size is not None:
        check_sizes("fit", batch_size=batch_size)
    if validation is not None and not (isinstance(validation, (tuple, list)) and len(validation) == 2):
        raise TypeError("validation must be a pair of held-out inputs and targets: validation=(X_val, y_val).")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be one function, which is given the history so far, not {callback!r}.")


def bare(loss: Loss) -> Loss:
    """The loss itself, without the options that `functools.partial` has given it."""
    return loss.func if type(loss) is functools.partial else loss


def unignored(loss: Loss, y: Rows) -> Rows:
    """Labels are checked by the least and the greatest, so an ignored -100 would hide a mistaken -1."""
    ignored = getattr(loss, "keywords", {}).get("ignore_index") if bare(loss) is cross_entropy else None
    return y if ignored is None else Rows(np.where(y.array == ignored, 0, y.array), y.dtype)


def checked_loss(loss: Loss, listed: list[Tensor], output: Array, y: np.ndarray) -> Tensor:
    """The loss, with a warning of any slip with which training would run, and learn badly."""
    value = loss(output, y)
    if not isinstance(value, Tensor):
        raise TypeError(
            f"The loss returned a {type(value).__name__}, not a Tensor. Return the loss, and leave .data, .numpy() "
            "and .item() out of it and out of the model."
        )
    if value.size != 1:
        raise ValueError(
            f"fit needs one number from the loss, not shape {value.shape}. Take its mean, as reduction='mean' does."
        )
    if strays := [stray for x in tensors_in(output) for stray in unlisted_parameters(Graph(x), listed)]:
        raise ValueError(
            f"The model's output depends on {strays[0]} that neither it nor the optimizer lists. "
            f"So it would never be trained or saved. {REGISTER}"
        )
    graph = Graph(value)
    slips = [f"{found.evidence} {found.cure}" for found in broadcast_target(graph, output, y)]
    if (last := graph.find(output)) and (bare(loss), last.op) in BUILT_IN:
        slips = [
            f"The model ends in a {last.op.name}, which the loss applies itself. Leave it out: in an MLP, output=None."
        ]
    if slips:
        warnings.warn(slips[0], stacklevel=6)  # fit's caller
    return value
