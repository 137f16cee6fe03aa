"""Backpropagation by hand, in NumPy alone: what the engine works out for itself.

Nothing here uses `autograd`, so the two check each other. Each line of a backward pass is one rule of
the engine's (the comments say which), applied from the loss back to the weights.

>>> weights, losses = train(xor_step, xor_weights(), XOR_INPUTS, XOR_TARGETS, lr=0.5, epochs=201)
>>> print(f"{losses[0]:.6f} {losses[200]:.6f}")
0.264523 0.042999
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Weights = Sequence[np.ndarray]  # W1, b1, W2, b2, or one neuron's W, b. Gradients come in the same order.
Step = Callable[[Weights, np.ndarray, np.ndarray, float], float]


def sigmoid(z: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-z))


def descend(weights: Weights, gradients: Weights, lr: float) -> None:
    """Move each weight against its gradient, in place."""
    for weight, gradient in zip(weights, gradients, strict=True):
        weight -= lr * gradient


def train(
    step: Step, start: Weights, X: np.ndarray, y: np.ndarray, lr: float, epochs: int
) -> tuple[Weights, list[float]]:
    """Full-batch descent on a copy of `start`. Returns the weights, and each epoch's loss before its update."""
    weights = [weight.copy() for weight in start]
    return weights, [step(weights, X, y, lr) for _ in range(epochs)]


def _check_sizes(**sizes: Any) -> None:
    for name, size in sizes.items():
        if isinstance(size, bool) or not isinstance(size, (int, np.integer)):
            raise TypeError(f"{name} must be a whole number, not {size!r}.")
        if size < 1:
            raise ValueError(f"{name} must be at least 1, not {size}.")


def _error(prediction: np.ndarray, target: np.ndarray) -> np.ndarray:
    if prediction.shape != target.shape:  # a column minus a row would be a square of wrong answers
        raise ValueError(f"The target has shape {target.shape}. Give it the prediction's, {prediction.shape}.")
    return prediction - target


# The XOR lesson: one row per sample, and weights shaped (fan_in, fan_out).

XOR_INPUTS = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
XOR_TARGETS = np.array([[0.0], [1.0], [1.0], [0.0]])


def xor_weights(hidden: int = 8, rng: Any = 1) -> Weights:
    """Standard normal weights and zero biases. The defaults are the lesson's start."""
    _check_sizes(hidden=hidden)
    rng = np.random.default_rng(rng)
    W1, W2 = rng.standard_normal((2, hidden)), rng.standard_normal((hidden, 1))
    return [W1, np.zeros((1, hidden)), W2, np.zeros((1, 1))]


def xor_forward(weights: Weights, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hidden activations and the predictions."""
    W1, b1, W2, b2 = weights
    a1 = np.tanh(X @ W1 + b1)
    a2 = sigmoid(a1 @ W2 + b2)
    return a1, a2


def xor_gradients(weights: Weights, X: np.ndarray, y: np.ndarray) -> tuple[float, Weights]:
    """The mean squared error and its gradients. `dz` is short for ∂loss/∂z."""
    W2 = weights[2]
    a1, a2 = xor_forward(weights, X)
    error = _error(a2, y)
    loss = (error**2).mean()

    da2 = 2 / y.size * error  # mse_loss
    dz2 = da2 * a2 * (1 - a2)  # sigmoid: the lesson's δ2
    dW2 = a1.T @ dz2  # matmul, to its right operand
    db2 = dz2.sum(axis=0, keepdims=True)  # add: what was broadcast over the rows is summed
    da1 = dz2 @ W2.T  # matmul, to its left operand
    dz1 = da1 * (1 - a1**2)  # tanh: the lesson's δ1
    dW1 = X.T @ dz1
    db1 = dz1.sum(axis=0, keepdims=True)
    return float(loss), [dW1, db1, dW2, db2]


def xor_step(weights: Weights, X: np.ndarray, y: np.ndarray, lr: float = 0.5) -> float:
    """One step of descent, in place. Returns the loss before it."""
    loss, gradients = xor_gradients(weights, X, y)
    descend(weights, gradients, lr)
    return loss


# The digits lesson: one column per sample, so X is (nx, m), Y is (1, m) and weights are (nodes, nx).


def cost(A: np.ndarray, Y: np.ndarray) -> float:
    """Binary cross-entropy: minus the mean log of the probability given to the right label, 0 or 1."""
    return float(-np.log(np.where(Y == 1, A, 1 - A)).mean())


def labels(A: np.ndarray) -> np.ndarray:
    return (A >= 0.5).astype(int)


def neuron_weights(nx: int, rng: Any = None) -> Weights:
    _check_sizes(nx=nx)
    return [np.random.default_rng(rng).standard_normal((1, nx)), np.zeros((1, 1))]


def neuron_forward(weights: Weights, X: np.ndarray) -> np.ndarray:
    W, b = weights
    return sigmoid(W @ X + b)


def neuron_gradients(weights: Weights, X: np.ndarray, Y: np.ndarray) -> tuple[float, Weights]:
    """The cost of a single sigmoid neuron, and its gradients."""
    A = neuron_forward(weights, X)
    dZ = _error(A, Y) / Y.size  # the cost's rule divides by A (1 - A), and the sigmoid's multiplies by it
    dW = dZ @ X.T
    db = dZ.sum(axis=1, keepdims=True)
    return cost(A, Y), [dW, db]


def neuron_step(weights: Weights, X: np.ndarray, Y: np.ndarray, lr: float) -> float:
    loss, gradients = neuron_gradients(weights, X, Y)
    descend(weights, gradients, lr)
    return loss


def digits_weights(nx: int, nodes: int = 3, rng: Any = None) -> Weights:
    _check_sizes(nx=nx, nodes=nodes)
    rng = np.random.default_rng(rng)
    return [rng.standard_normal((nodes, nx)), np.zeros((nodes, 1)), *neuron_weights(nodes, rng)]


def digits_forward(weights: Weights, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hidden activations and the predictions."""
    W1, b1, W2, b2 = weights
    A1 = sigmoid(W1 @ X + b1)
    A2 = sigmoid(W2 @ A1 + b2)
    return A1, A2


def digits_gradients(weights: Weights, X: np.ndarray, Y: np.ndarray) -> tuple[float, Weights]:
    """The cost with one hidden layer of sigmoids, and its gradients."""
    W2 = weights[2]
    A1, A2 = digits_forward(weights, X)

    dZ2 = _error(A2, Y) / Y.size  # binary_cross_entropy and sigmoid, as for the neuron
    dW2 = dZ2 @ A1.T  # matmul, to its left operand
    db2 = dZ2.sum(axis=1, keepdims=True)  # add: what was broadcast over the columns is summed
    dA1 = W2.T @ dZ2  # matmul, to its right operand
    dZ1 = dA1 * A1 * (1 - A1)  # sigmoid
    dW1 = dZ1 @ X.T
    db1 = dZ1.sum(axis=1, keepdims=True)
    return cost(A2, Y), [dW1, db1, dW2, db2]


def digits_step(weights: Weights, X: np.ndarray, Y: np.ndarray, lr: float) -> float:
    loss, gradients = digits_gradients(weights, X, Y)
    descend(weights, gradients, lr)
    return loss


def central_differences(loss: Callable[[Weights], float], weights: Weights, eps: float = 1e-6) -> Weights:
    """The gradient check: nudge each weight both ways and watch the loss. It needs no calculus."""
    nudged = [weight.copy() for weight in weights]
    slopes = [np.empty_like(weight) for weight in weights]
    for weight, slope in zip(nudged, slopes, strict=True):
        for i, value in np.ndenumerate(weight):
            weight[i] = value + eps
            above = loss(nudged)
            weight[i] = value - eps
            below = loss(nudged)
            weight[i] = value
            slope[i] = (above - below) / (2 * eps)
    return slopes
