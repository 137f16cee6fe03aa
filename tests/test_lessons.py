"""Every figure that the XOR lesson prints, worked out by the engine and compared as printed."""

import numpy as np
import pytest

import autograd
import nn
from autograd import Tensor
from nn.reference import XOR_INPUTS as X
from nn.reference import XOR_TARGETS as y
from nn.reference import central_differences, xor_weights


def predict(weights):
    W1, b1, W2, b2 = weights
    return nn.sigmoid(np.tanh(X @ W1 + b1) @ W2 + b2)


def xor_loss(weights):
    return nn.mse_loss(predict(weights), y)


def descend(loss_of, start, lr, epochs):
    """The final weights, and each epoch's loss before its update."""
    weights = [nn.Parameter(weight) for weight in start]
    optimizer, losses = nn.SGD(weights, lr), []
    for _ in range(epochs):
        optimizer.zero_grad()
        loss = loss_of(weights)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return [weight.numpy() for weight in weights], np.array(losses)


def rounded(values, places):
    return np.round(values, places).ravel().tolist()


def test_untrained_predictions():
    assert rounded(predict([Tensor(w) for w in xor_weights()]).numpy(), 4) == [0.5, 0.4451, 0.3942, 0.365]


def test_loss_table_and_trained_predictions():
    weights, losses = descend(xor_loss, xor_weights(), 0.5, 5000)
    table = [0.264523, 0.042999, 0.006022, 0.001708, 0.000595, 0.000177]
    assert rounded(losses[[0, 200, 500, 1000, 2000, 4999]], 6) == table
    assert rounded(predict(weights), 4) == [0.0093, 0.9863, 0.986, 0.0154]


def test_gradient_check():
    weights = xor_weights(hidden=4, rng=3)
    exact = np.concatenate(autograd.grad(xor_loss)(weights), axis=None)
    measured = np.concatenate(central_differences(xor_loss, weights), axis=None)
    gap = np.abs(exact - measured)
    assert exact.size == 17
    # About 6e-11 and 2e-8. Both are rounding error, so their digits depend on the machine.
    assert gap.max() < 2e-10
    assert np.max(gap / (np.abs(exact) + np.abs(measured))) < 1e-7


def test_a_learning_rate_of_50_ends_at_a_half():
    assert round(descend(xor_loss, xor_weights(), 50, 5000)[1][-1], 4) == 0.5


def test_a_zero_start_stays_at_a_quarter_with_identical_units():
    (W1, b1, W2, _), losses = descend(xor_loss, [np.zeros_like(w) for w in xor_weights()], 0.5, 5000)
    assert set(losses) == {0.25}
    assert len(np.unique(np.vstack([W1, b1, W2.T]).T, axis=0)) == 1


def test_one_neuron_cannot_learn_xor():
    def neuron(weights):
        return nn.sigmoid(X @ weights[0] + weights[1])

    start = [np.random.default_rng(0).standard_normal((2, 1)), np.zeros((1, 1))]
    weights, losses = descend(lambda w: nn.mse_loss(neuron(w), y), start, 0.5, 20_000)
    assert rounded(neuron(weights), 4) == [0.5] * 4
    assert round(losses[-1], 6) == 0.25


def fit_line(lr, epochs):
    x = np.linspace(-1, 1, 20)
    target = 3 * x + 2 + np.random.default_rng(0).normal(0, 0.1, 20)
    return descend(lambda w: nn.mse_loss(w[0] * x + w[1], target), [0.0, 0.0], lr, epochs)[1]


@pytest.mark.parametrize(("lr", "end"), [(0.01, 0.17987), (0.3, 0.00698)])
def test_line_fit(lr, end):
    losses = fit_line(lr, 200)
    assert round(losses[0], 3) == 7.192
    assert round(losses[-1], 5) == end


def test_line_fit_diverges():
    with np.errstate(over="ignore"):
        losses = fit_line(1.2, 1050)
    assert f"{losses[50]:.2e}" == "1.61e+15"
    assert np.flatnonzero(np.isinf(losses)).tolist() == [1049]


def test_products_of_sigmoid_slopes():
    rng, slopes = np.random.default_rng(0), autograd.grad(lambda z: nn.sigmoid(z).sum())
    products = [f"{slopes(rng.standard_normal(depth)).prod():.3e}" for depth in (1, 3, 5, 10, 20)]
    assert products == ["2.490e-01", "1.403e-02", "4.220e-04", "1.009e-07", "1.138e-13"]


def test_scalar_chain():
    w1, b1, w2, b2 = weights = [Tensor(value, requires_grad=True) for value in (0.8, 0.0, -0.5, 0.3)]
    loss = (w2 * np.tanh(w1 * 1.5 + b1) + b2 - 1) ** 2
    loss.backward()
    assert f"{loss:.5f}" == "1.24730"
    assert rounded([w.grad for w in weights], 5) == [0.51098, 0.34065, -1.86210, -2.23365]


def test_the_two_losses():
    prediction = Tensor([[0.1], [0.8], [0.9], [0.2]])
    assert f"{nn.mse_loss(prediction, y):.6f}" == "0.025000"
    assert f"{nn.binary_cross_entropy(prediction, y):.4f}" == "0.1643"


def test_a_dead_relu_is_revived_by_a_leak():
    w, b = nn.Parameter([-1.0, -1.0]), nn.Parameter(-0.5)
    out = nn.relu(X @ w + b)
    out.sum().backward()
    assert rounded([*out.numpy(), *w.grad, b.grad], 12) == [0] * 7
    nn.leaky_relu(X @ w + b, 0.01).sum().backward()
    assert rounded([*w.grad, b.grad], 12) == [0.02, 0.02, 0.04]


def test_two_linear_layers_are_one():
    rng = np.random.default_rng(0)
    two, one = nn.MLP([2, 8, 1], activation=None), nn.Linear(2, 1)
    for parameter in two.parameters():
        parameter.data = rng.standard_normal(parameter.shape)
    W1, b1, W2, b2 = two.state_dict().values()
    one.load_state_dict({"weight": W1 @ W2, "bias": b1 @ W2 + b2})
    np.testing.assert_allclose(two(X).numpy(), one(X).numpy(), rtol=0, atol=4e-15)
