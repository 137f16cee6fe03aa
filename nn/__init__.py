"""Neural networks on `autograd`: layers, losses, optimisers, training and its diagnosis."""

from typing import TYPE_CHECKING

from nn.activations import gelu, leaky_relu, log_softmax, logsumexp, relu, sigmoid, softmax, softplus
from nn.checkpoints import load, save
from nn.diagnosis import Diagnosis, Finding, diagnose
from nn.history import History
from nn.images import Conv2d, MaxPool2d
from nn.layers import (
    GELU,
    MLP,
    Dropout,
    Embedding,
    Flatten,
    LeakyReLU,
    Linear,
    ReLU,
    Sequential,
    Sigmoid,
    Softmax,
    Softplus,
    Tanh,
)
from nn.losses import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, mse_loss
from nn.module import Module, Parameter
from nn.normalisation import BatchNorm, LayerNorm
from nn.optim import SGD, Adam, AdamW, Optimizer, clip_grad_norm
from nn.training import fit

__all__ = [
    "GELU",
    "MLP",
    "SGD",
    "Adam",
    "AdamW",
    "BatchNorm",
    "Conv2d",
    "Diagnosis",
    "Dropout",
    "Embedding",
    "Finding",
    "Flatten",
    "History",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MaxPool2d",
    "Module",
    "Optimizer",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "clip_grad_norm",
    "cross_entropy",
    "diagnose",
    "fit",
    "gelu",
    "leaky_relu",
    "load",
    "log_softmax",
    "logsumexp",
    "mse_loss",
    "relu",
    "save",
    "sigmoid",
    "softmax",
    "softplus",
]

if not TYPE_CHECKING:  # or a type checker would pass any name

    def __getattr__(name: str) -> None:
        losses = ", ".join(f"nn.{x}" for x in __all__ if x.endswith("loss") or "entropy" in x)
        hint = f" Losses are functions of (prediction, target): {losses}." if name.lower().endswith("loss") else ""
        raise AttributeError(f"nn has no {name!r}.{hint}")
