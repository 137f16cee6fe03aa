"""Neural networks on `autograd`: layers, losses, optimisers, training and its diagnosis."""

from nn.activations import leaky_relu, log_softmax, relu, sigmoid, softmax
from nn.history import History
from nn.layers import MLP, LeakyReLU, Linear, ReLU, Sequential, Sigmoid, Softmax, Tanh
from nn.losses import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, mse_loss
from nn.module import Module, Parameter
from nn.normalisation import BatchNorm, LayerNorm
from nn.optim import SGD, Adam, AdamW, Optimizer, clip_grad_norm
from nn.training import fit

__all__ = [
    "MLP",
    "SGD",
    "Adam",
    "AdamW",
    "BatchNorm",
    "History",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "Module",
    "Optimizer",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "clip_grad_norm",
    "cross_entropy",
    "fit",
    "leaky_relu",
    "log_softmax",
    "mse_loss",
    "relu",
    "sigmoid",
    "softmax",
]
