"""Neural networks on `autograd`: layers, losses, optimisers, training and its diagnosis."""

__glassgrad__ = True  # the engine's messages skip this package's frames to find the user's line

from typing import TYPE_CHECKING

import autograd

if not hasattr(autograd, "__glassgrad__"):
    raise ImportError(
        "`import autograd` found HIPS Autograd, which has the same import name as glassgrad, so the two can't share an "
        "environment. Run `pip uninstall autograd`, and then install glassgrad again."
    )

from nn import pickles as pickles
from nn.diagnosis.report import Diagnosis, Finding, diagnose
from nn.layers.activations import gelu, leaky_relu, log_softmax, logsumexp, relu, sigmoid, softmax, softplus
from nn.layers.basic import (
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
from nn.layers.images import AvgPool2d, Conv2d, MaxPool2d
from nn.layers.module import Module, Parameter
from nn.layers.normalisation import BatchNorm, LayerNorm
from nn.training.checkpoints import load, save
from nn.training.history import History
from nn.training.loop import fit
from nn.training.losses import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, mse_loss
from nn.training.optim import SGD, Adam, AdamW, Optimizer, clip_grad_norm
from nn.watching.run import Run, watch

__all__ = [
    "GELU",
    "MLP",
    "SGD",
    "Adam",
    "AdamW",
    "AvgPool2d",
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
    "Run",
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
    "watch",
]

if not TYPE_CHECKING:  # or a type checker would pass any name

    def __getattr__(name: str) -> None:
        losses = ", ".join(f"nn.{x}" for x in __all__ if x.endswith("loss") or "entropy" in x)
        hint = f"Losses are functions of (prediction, target): {losses}." if name.lower().endswith("loss") else ""
        raise AttributeError(f"nn has no {name!r}. {autograd.habits.advice(f'nn.{name}') or hint}".rstrip())
