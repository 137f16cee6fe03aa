"""Neural networks on `autograd`: layers, losses, optimisers, training and its diagnosis."""

from nn.activations import leaky_relu, log_softmax, relu, sigmoid, softmax
from nn.layers import MLP, LeakyReLU, Linear, ReLU, Sequential, Sigmoid, Softmax, Tanh
from nn.losses import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, mse_loss
from nn.module import Module, Parameter
from nn.optim import SGD, Adam, AdamW, Optimizer, clip_grad_norm

__all__ = [
    "MLP",
    "SGD",
    "Adam",
    "AdamW",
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
    "leaky_relu",
    "log_softmax",
    "mse_loss",
    "relu",
    "sigmoid",
    "softmax",
]
