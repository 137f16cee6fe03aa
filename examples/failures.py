"""Break training in each of the XOR lesson's ways, and let `nn.diagnose` say what went wrong."""

import warnings

import numpy as np

import autograd
import nn
from nn.reference import XOR_INPUTS, XOR_TARGETS


def xor_network(sizes=(2, 8, 1), activation="tanh", output="sigmoid"):
    return nn.MLP(sizes, activation, output, rng=1)


def with_weights(model, weights):
    """Replace each weight matrix by `weights(shape)`."""
    for weight in model.parameters()[::2]:
        weight.data = weights(weight.shape)
    return model


def show(title, model, X=XOR_INPUTS, y=XOR_TARGETS, *, lr=0.5, epochs=300, loss=nn.mse_loss, validation=None):
    optimizer = nn.Adam(model.parameters(), lr) if validation else nn.SGD(model.parameters(), lr)
    history = nn.fit(model, X, y, loss=loss, optimizer=optimizer, epochs=epochs, validation=validation, progress=False)
    print(f"\n== {title}: {history.latest() or 'no epoch finished'}")
    print(nn.diagnose(model, X, y, loss=loss, history=history))


def show_loop(title, clears=True, sign=1):
    """A slip in the loop shows only if the loop is watched."""
    model = xor_network()
    with nn.watch(model) as run:
        for _ in range(300):
            if clears:
                model.zero_grad()
            nn.mse_loss(model(XOR_INPUTS), XOR_TARGETS).backward()
            for p in model.parameters():
                p.data -= sign * 0.5 * p.grad
    print(f"\n== {title}: {run.latest()}")
    print(nn.diagnose(model, XOR_INPUTS, XOR_TARGETS, loss=nn.mse_loss, history=run))


def check_a_wrong_rule():
    """A wrong derivative is a fault of the code, not of the network, so it is `gradcheck` that finds it."""
    print("\n== A hand-written rule with a slip in it")
    tanh = autograd.primitive(np.tanh, lambda g, out, x: g * (1 - out))
    try:
        autograd.gradcheck(tanh, np.array([0.5, -1.0]))
    except AssertionError as error:
        print(error)


def main():
    warnings.filterwarnings(
        "ignore", "Stopped in epoch|Predictions of shape|The model ends in"
    )  # the diagnosis says these too
    rng = np.random.default_rng(0)
    show("Nothing wrong", xor_network(), epochs=1000)

    # Three faults that all leave the loss at 0.25.
    show("Weights that start at zero", with_weights(xor_network(), np.zeros))
    dead = xor_network(activation="relu")
    dead[0].weight.data[...], dead[0].bias.data[...] = -1, -0.5
    show("ReLUs that never fire", dead)
    show("Targets in a row", xor_network(), y=XOR_TARGETS.ravel(), loss=lambda p, y: np.mean((p - y) ** 2))

    x = np.linspace(-1, 1, 20)[:, None]
    line = 3 * x + 2 + rng.normal(0, 0.1, x.shape)
    show("A line fitted at a learning rate of 1.2", nn.Linear(1, 1, rng=0), x, line, lr=1.2, epochs=50)
    show("A learning rate of 0.0001", xor_network(), lr=1e-4)
    show("No activations", xor_network([2, 8, 8, 1], activation=None))
    show("Ten layers of sigmoids", xor_network([2, *[8] * 10, 1], "sigmoid"))
    deep = with_weights(xor_network([2, *[32] * 8, 1], "relu"), rng.standard_normal)
    show("Eight layers of ReLUs with standard normal weights", deep, epochs=1)
    show("Weights that start large", with_weights(xor_network(), lambda shape: rng.normal(0, 30, shape)))
    show("One feature 1,000 times the other", xor_network(), XOR_INPUTS * [1, 1000])

    X = rng.standard_normal((230, 5))
    y = X[:, :1] + rng.normal(0, 0.7, (230, 1))
    large = nn.MLP([5, 64, 64, 1], rng=0)
    show("A large network on 30 noisy rows", large, X[:30], y[:30], lr=0.01, validation=(X[30:], y[30:]))

    show(
        "A detach in the middle", nn.Sequential(xor_network(output="tanh"), autograd.Tensor.detach, xor_network([1, 1]))
    )
    show("A softmax over the batch", nn.Sequential(xor_network(output=None), nn.Softmax(axis=0)))
    show("A sigmoid before a loss that has its own", xor_network(), loss=nn.binary_cross_entropy_with_logits)
    show_loop("No zero_grad", clears=False)
    show_loop("A flipped sign", sign=-1)
    check_a_wrong_rule()


if __name__ == "__main__":
    main()
