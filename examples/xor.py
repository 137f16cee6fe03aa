"""The XOR lesson: train a 2-8-1 network with the engine, and check it against backprop written by hand."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import autograd
import nn
from autograd import Tensor
from nn import reference

EPOCHS, LEARNING_RATE = 5000, 0.5
OUT = Path("out")

X = Tensor(reference.XOR_INPUTS, name="X")
y = Tensor(reference.XOR_TARGETS, name="y")


class Network(nn.Module):
    """No derivative is written anywhere in this file."""

    def __init__(self, weights):
        self.W1, self.b1, self.W2, self.b2 = map(nn.Parameter, weights)

    def forward(self, x):
        a1 = np.tanh(x @ self.W1 + self.b1)
        return nn.sigmoid(a1 @ self.W2 + self.b2)


def train(model):
    optimizer, losses = nn.SGD(model.parameters(), LEARNING_RATE), []
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        loss = nn.mse_loss(model(X), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.array(losses)


def loss_of(weights):
    """The same network as a plain function, with a name for each step."""
    W1, b1, W2, b2 = weights
    z1 = X @ W1 + b1
    a1 = np.tanh(z1)
    z2 = a1 @ W2 + b2
    a2 = nn.sigmoid(z2)
    loss = nn.mse_loss(a2, y)
    z1.name, a1.name, z2.name, a2.name = "z1", "a1", "z2", "a2"  # for the picture
    return loss


def print_losses(losses, by_hand):
    print("Loss\n  epoch    engine   by hand")
    for epoch in (0, 200, 500, 1000, 2000, EPOCHS - 1):
        print(f"  {epoch:5}  {losses[epoch]:.6f}  {by_hand[epoch]:.6f}")
    print(f"  Largest gap in {EPOCHS:,} epochs: {np.abs(losses - by_hand).max():.1e}")


def print_predictions(before, after):
    print("\nPredictions\n  input  target  untrained  trained")
    for x1, x2, target, untrained, trained in np.hstack([X.numpy(), y.numpy(), before.numpy(), after.numpy()]):
        print(f"  {x1:2.0f} {x2:2.0f}  {target:6.0f}  {untrained:9.4f}  {trained:7.4f}")


def print_gradient_check():
    weights = reference.xor_weights(hidden=4, rng=3)
    exact = np.concatenate(autograd.grad(loss_of)(weights), axis=None)
    measured = np.concatenate(reference.central_differences(lambda w: loss_of(w).item(), weights), axis=None)
    gap = np.abs(exact - measured)
    relative = np.max(gap / (np.abs(exact) + np.abs(measured)))
    print(f"\nGradient check: the engine against central differences, on {exact.size} parameters")
    print(f"  Largest gap: {gap.max():.1e} absolute, {relative:.1e} relative (under 1e-6 is right, over 1e-3 a bug)")


def plot_losses(losses, by_hand):
    figure = Figure(figsize=(6.4, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.semilogy(losses, linewidth=4, alpha=0.5, label="engine")
    axes.semilogy(by_hand, "k--", linewidth=1, label="by hand")
    axes.set(title="Learning XOR", xlabel="epoch", ylabel="mean squared error")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def main():
    start = reference.xor_weights()
    model = Network(start)
    with nn.watch(model, X.numpy(), y.numpy()) as run:
        losses = train(model)
    _, by_hand = reference.train(reference.xor_step, start, X.numpy(), y.numpy(), LEARNING_RATE, EPOCHS)

    print_losses(losses, by_hand)
    print_predictions(Network(start)(X), model(X))
    print_gradient_check()

    OUT.mkdir(exist_ok=True)
    plot_losses(losses, by_hand).savefig(OUT / "xor_loss.png")
    run.save(OUT / "xor_run.html")
    W1, b1, W2, b2 = map(nn.Parameter, start)
    backward_pass = autograd.explain(loss_of([W1, b1, W2, b2]))
    for name in ("xor.png", "xor.svg", "xor.html"):
        backward_pass.save(OUT / name)
    print(f"\nThe loss curve is in {OUT / 'xor_loss.png'}.")
    print(f"The first backward pass is drawn in {OUT / 'xor.png'} and {OUT / 'xor.svg'}.")
    print(f"Open {OUT / 'xor.html'} to step through it, and {OUT / 'xor_run.html'} to watch the network learn.")


if __name__ == "__main__":
    main()
