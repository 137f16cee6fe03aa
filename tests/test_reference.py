"""The engine against the hand-written backward passes."""

import ast
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd
import nn
from nn import reference
from nn.reference import XOR_INPUTS, XOR_TARGETS

sizes, seeds = st.integers(1, 12), st.integers(0, 2**32 - 1)


def xor_loss(weights, X, y):
    W1, b1, W2, b2 = weights
    return nn.mse_loss(nn.sigmoid(np.tanh(X @ W1 + b1) @ W2 + b2), y)


def digits_cost(weights, X, Y):
    for W, b in zip(weights[::2], weights[1::2], strict=True):
        X = nn.sigmoid(W @ X + b)
    return nn.binary_cross_entropy(X, Y)


def mlp_like(weights):
    model = nn.MLP([*weights[0].shape, weights[2].shape[1]], output="sigmoid")
    for parameter, weight in zip(model.parameters(), weights, strict=True):
        parameter.data = weight.reshape(parameter.shape)
    return model


def assert_agree(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-12, strict=True)


def assert_same_derivatives(engine, by_hand, weights, X, y):
    value, gradients = autograd.value_and_grad(engine)(weights, X, y)
    loss, expected = by_hand(weights, X, y)
    assert_agree([value, *gradients], [loss, *expected])


@given(sizes, sizes, sizes, sizes, seeds)
def test_the_xor_network_at_any_size(rows, inputs, hidden, outputs, seed):
    rng = np.random.default_rng(seed)
    weights = [rng.normal(size=shape) for shape in [(inputs, hidden), (1, hidden), (hidden, outputs), (1, outputs)]]
    X, y = rng.normal(size=(rows, inputs)), rng.random((rows, outputs))
    assert_same_derivatives(xor_loss, reference.xor_gradients, weights, X, y)

    model = mlp_like(weights)
    nn.mse_loss(model(X), y).backward()
    expected = reference.xor_gradients(weights, X, y)[1]
    assert_agree([np.atleast_2d(p.grad) for p in model.parameters()], expected)


@given(sizes, sizes, sizes, seeds)
def test_the_digits_networks_at_any_size(m, nx, nodes, seed):
    rng = np.random.default_rng(seed)
    X, Y = rng.random((nx, m)), rng.integers(2, size=(1, m))
    for start, by_hand in [
        (reference.neuron_weights(nx, rng), reference.neuron_gradients),
        (reference.digits_weights(nx, nodes, rng), reference.digits_gradients),
    ]:
        weights = [weight + rng.normal(0, 0.3, weight.shape) for weight in start]  # the biases start at zero
        assert_same_derivatives(digits_cost, by_hand, weights, X, Y)


def test_every_epoch_of_the_xor_run():
    weights = reference.xor_weights()
    model = mlp_like(weights)
    optimizer = nn.SGD(model.parameters(), lr=0.5)
    ours, theirs = [], []
    for _ in range(5000):
        optimizer.zero_grad()
        loss = nn.mse_loss(model(XOR_INPUTS), XOR_TARGETS)
        loss.backward()
        optimizer.step()
        ours.append(np.concatenate([loss.item(), *(p.numpy() for p in optimizer.params)], axis=None))
        theirs.append(np.concatenate([reference.xor_step(weights, XOR_INPUTS, XOR_TARGETS), *weights], axis=None))
    assert_agree([np.array(ours)], [np.array(theirs)])


@pytest.mark.parametrize(
    ("step", "start", "predict"),
    [
        (reference.neuron_step, reference.neuron_weights(6, 0), reference.neuron_forward),
        (reference.digits_step, reference.digits_weights(6, 3, 0), lambda w, X: reference.digits_forward(w, X)[1]),
    ],
)
def test_a_digits_run(step, start, predict):
    X = np.random.default_rng(1).normal(size=(6, 40))
    Y = (X[:1] > X[1:2]).astype(int)
    trained, costs = reference.train(step, start, X, Y, lr=1.0, epochs=200)
    weights, values = start, []
    for _ in costs:
        value, gradients = autograd.value_and_grad(digits_cost)(weights, X, Y)
        weights = [weight - gradient for weight, gradient in zip(weights, gradients, strict=True)]
        values.append(value)
    assert_agree([values, *weights], [costs, *trained])
    assert np.mean(reference.labels(predict(trained, X)) == Y) >= 0.95


def test_the_reference_imports_only_numpy():
    tree = ast.parse(Path(reference.__file__).read_text(encoding="utf-8"))
    imported = {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert imported <= {"__future__", "collections.abc", "typing", "numpy"}


def test_bad_sizes_and_targets_are_refused():
    with pytest.raises(TypeError, match="nx must be a whole number"):
        reference.neuron_weights(7.5)
    with pytest.raises(ValueError, match="nodes must be at least 1"):
        reference.digits_weights(784, 0)
    with pytest.raises(ValueError, match=r"shape \(4,\).*\(4, 1\)"):
        reference.xor_step(reference.xor_weights(), XOR_INPUTS, XOR_TARGETS.ravel())
